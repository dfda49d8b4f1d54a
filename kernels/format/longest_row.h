#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

inline int32_t LongestRow(const Csr& matrix) {
  int32_t longest = 0;
  for (int32_t row = 0; row < matrix.rows; ++row) {
    longest = std::max(longest, matrix.offsets[row + 1] - matrix.offsets[row]);
  }
  return longest;
}

}  // namespace tilegraph::kernels
