#pragma once

#include <cstdint>
#include <span>

#include "kernels/format/dtype.h"
#include "kernels/format/score_tiles.h"

namespace tilegraph::kernels {

// scores[order[e]] = x[i]·y[j] for each entry e = (i, j) of a matrix.
//
// Dense operands are row-major without padding and aligned to 16 bytes. Sums are kept in float32,
// or in float64 for float64.
struct SddmmArgs {
  std::span<const ScoreTile> tiles;
  DType type = DType::kFloat32;  // or float64; on a GPU also float16 or bfloat16
  int32_t rows = 0, cols = 0;
  int32_t width = 0;
  const void* x = nullptr;         // [rows, width]
  const void* y = nullptr;         // [cols, width]
  const int32_t* order = nullptr;  // [entries]; null for the entries' own
  void* scores = nullptr;          // [entries]
};

}  // namespace tilegraph::kernels
