#pragma once

#include <cstdint>

#include "kernels/format/dtype.h"

namespace tilegraph::kernels {

// A row of x or y is a multiple of this many bytes, so that kernels can load it in packets.
inline constexpr int kSddmmRowAlignment = 16;

// scores[order[e]] = x[i]·y[j] for each entry e = (i, j). The matrix's values are not read.
//
// Dense operands are row-major without padding and aligned to 16 bytes. Sums are kept in float32,
// or in float64 for float64.
struct SddmmArgs {
  DType type = DType::kFloat32;    // or float64; on a GPU also float16 or bfloat16
  int32_t width = 0;               // above 0
  const void* x = nullptr;         // [rows, width]
  const void* y = nullptr;         // [cols, width]
  const int32_t* order = nullptr;  // [entries]; null for the entries' own
  void* scores = nullptr;          // [entries]
};

}  // namespace tilegraph::kernels
