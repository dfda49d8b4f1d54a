#pragma once

#include <cstddef>
#include <vector>

namespace tilegraph {

// With small pages, the faults on fresh memory cost more than filling it.
void PreferHugePages(void* memory, size_t size);

// Takes those faults now, on all cores. Overwrites the memory.
void TouchPages(void* memory, size_t size);

// Makes room in an empty vector for `size` elements, which can then be added without faults.
template <typename T>
void ReserveLarge(std::vector<T>& empty, size_t size) {
  empty.reserve(size);
  PreferHugePages(empty.data(), empty.capacity() * sizeof(T));
  TouchPages(empty.data(), size * sizeof(T));
}

template <typename T>
std::vector<T> LargeVector(size_t size, const T& value = T()) {
  std::vector<T> elements;
  ReserveLarge(elements, size);
  elements.resize(size, value);
  return elements;
}

}  // namespace tilegraph
