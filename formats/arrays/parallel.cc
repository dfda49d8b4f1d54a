#include "formats/arrays/parallel.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>
#include <thread>

namespace tilegraph::formats {

void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  static const int64_t kCores = std::thread::hardware_concurrency();
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t index = next++; index < count; index = next++) task(index);
  };
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < std::min(count, kCores)) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

void ParallelFor(int64_t count, int64_t step, absl::FunctionRef<void(int64_t, int64_t)> task) {
  ParallelFor((count + step - 1) / step,
              [&](int64_t index) { task(index * step, std::min(count, (index + 1) * step)); });
}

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

}  // namespace tilegraph::formats
