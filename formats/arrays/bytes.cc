#include "formats/arrays/bytes.h"

#include <new>

#include "formats/arrays/parallel.h"

namespace tilegraph::formats {

Bytes Bytes::Allocate(size_t size, char*& data) {
  static constexpr std::align_val_t kAlignment{64};
  data = static_cast<char*>(operator new(size, kAlignment));
  PreferHugePages(data, size);
  const auto release = [](void* storage) { operator delete(storage, kAlignment); };
  return {std::shared_ptr<void>(data, release), {data, size}};
}

}  // namespace tilegraph::formats
