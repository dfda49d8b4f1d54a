#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tilegraph::formats {

// Runs task(0) to task(count - 1) on all cores, starting them in order.
void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

// The same for task(begin, end) over 0..count, cut at the multiples of `step`.
void ParallelFor(int64_t count, int64_t step, absl::FunctionRef<void(int64_t, int64_t)> task);

// With small pages, the faults on fresh memory cost more than reading a file into it.
void PreferHugePages(void* memory, size_t size);

// Takes those faults now, on all cores. Overwrites the memory.
void TouchPages(void* memory, size_t size);

// `size` zeros, with room for `capacity` elements.
template <typename T>
std::vector<T> LargeVector(size_t size, size_t capacity = 0) {
  std::vector<T> elements;
  elements.reserve(std::max(size, capacity));
  PreferHugePages(elements.data(), elements.capacity() * sizeof(T));
  TouchPages(elements.data(), size * sizeof(T));
  elements.resize(size);
  return elements;
}

}  // namespace tilegraph::formats
