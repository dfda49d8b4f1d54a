#include "common/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace tilegraph {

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

}  // namespace tilegraph
