#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "common/large_vector.h"

namespace tilegraph::kernels {

// A stable sort by keys from 0 to groups - 1, on all cores. Returns where each key's group begins,
// and the last one ends.
//
// Each thread takes a run of the keys, and calls move(begin, end, next) for it. That must move the
// items from `begin` to `end`, in order, each to the place next[key]++.
template <typename Key, typename Move>
std::vector<int32_t> CountingSort(std::span<const Key> keys, int32_t groups, Move move) {
  constexpr int64_t kLeastRun = 1 << 14;
  // A run has a counter for each group, so there are never more counters than keys.
  const int64_t count = std::ssize(keys);
  const int runs =
      std::clamp<int64_t>(count / std::max<int64_t>(groups, kLeastRun), 1, omp_get_max_threads());
  std::vector<int32_t> offsets = LargeVector<int32_t>(size_t{1} + groups);
  std::vector<std::vector<int32_t>> next(runs);
#pragma omp parallel if (runs > 1)
  {
#pragma omp for
    for (int run = 0; run < runs; ++run) {
      next[run].resize(groups);
      int32_t* const sizes = next[run].data();
      for (int64_t i = count * run / runs, end = count * (run + 1) / runs; i < end; ++i) {
        ++sizes[keys[i]];
      }
    }
#pragma omp for
    for (int32_t group = 0; group < groups; ++group) {
      for (const std::vector<int32_t>& sizes : next) offsets[group + 1] += sizes[group];
    }
#pragma omp single
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
#pragma omp for
    for (int32_t group = 0; group < groups; ++group) {
      int32_t place = offsets[group];
      for (std::vector<int32_t>& run : next) place += std::exchange(run[group], place);
    }
#pragma omp for
    for (int run = 0; run < runs; ++run) {
      move(count * run / runs, count * (run + 1) / runs, std::span(next[run]));
    }
  }
  return offsets;
}

}  // namespace tilegraph::kernels
