#pragma once

#include <cstdint>
#include <span>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Calls visit(row) for each of `rows`, with its columns already on their way to the cache. Short
// rows that lie far apart would otherwise cost two misses each, one after the other.
template <typename Visit>
void ForEachRow(const Csr& matrix, std::span<const int32_t> rows, Visit visit) {
  constexpr size_t kAhead = 6;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + 2 * kAhead < rows.size()) __builtin_prefetch(&matrix.offsets[rows[i + 2 * kAhead]]);
    if (i + kAhead < rows.size()) __builtin_prefetch(matrix.Row(rows[i + kAhead]).data());
    visit(rows[i]);
  }
}

}  // namespace tilegraph::kernels
