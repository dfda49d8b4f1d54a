#include "formats/arrays/bytes.h"

#include <new>

#include "common/large_vector.h"

namespace tilegraph::formats {

Bytes Bytes::Allocate(size_t size, char*& data) {
  // Threads that fill it in parts of a huge page then never both clear the same one.
  constexpr size_t kHugePage = 2 << 20;
  const std::align_val_t alignment{size >= 16 * kHugePage ? kHugePage : 64};
  data = static_cast<char*>(operator new(size, alignment));
  PreferHugePages(data, size);
  const auto release = [alignment](void* storage) { operator delete(storage, alignment); };
  return {std::shared_ptr<void>(data, release), {data, size}};
}

}  // namespace tilegraph::formats
