#include "common/large_vector.h"

#include <sys/mman.h>

#include <memory>

#include "common/parallel.h"

namespace tilegraph {

void PreferHugePages(void* memory, size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  if (size >= 2 * kHugePage && std::align(kHugePage, kHugePage, memory, size)) {
    madvise(memory, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

void TouchPages(void* memory, size_t size) {
  constexpr size_t kPage = 4096, kBlock = 4 << 20;
  ParallelFor(size / kBlock, [memory](int64_t block) {
    volatile char* start = static_cast<char*>(memory) + block * kBlock;
    for (size_t offset = 0; offset < kBlock; offset += kPage) start[offset] = 0;
  });
}

}  // namespace tilegraph
