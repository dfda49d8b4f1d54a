#include "formats/arrays/bytes.h"

#include <sys/mman.h>

#include <new>

namespace tilegraph::formats {

Bytes Bytes::Allocate(size_t size, char*& data) {
  constexpr size_t kHugePage = 2 << 20;
  const bool large = size >= 2 * kHugePage;
  const std::align_val_t alignment{large ? kHugePage : 64};
  data = static_cast<char*>(operator new(size, alignment));
#ifdef MADV_HUGEPAGE
  if (large) madvise(data, size, MADV_HUGEPAGE);  // page faults cost more than reading a file
#endif
  const auto release = [alignment](void* storage) { operator delete(storage, alignment); };
  return {std::shared_ptr<void>(data, release), {data, size}};
}

}  // namespace tilegraph::formats
