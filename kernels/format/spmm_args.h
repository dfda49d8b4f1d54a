#pragma once

#include <cstdint>

#include "kernels/format/dtype.h"

namespace tilegraph::kernels {

// A row without entries reduces to 0.
enum class Reduce { kSum, kMean, kMax, kMin };

enum class Activation { kNone, kRelu };

inline constexpr int kPacketBytes = 16;  // what a GPU thread loads at once

// y[i] = activation(row_scale[i] · reduce_j(A[i,j] · column_scale[j] · x[j])
//                   + self_scale[i] · self[i] + bias)
//
// Dense operands are row-major without padding, aligned to 16 bytes, of the real type `type`, and
// do not overlap y. The scales and the bias are in the type that sums are kept in: double for
// float64, and otherwise float. Null stands for a scale of 1 and a term of 0.
struct SpmmArgs {
  DType type = DType::kFloat32;
  int32_t width = 0;
  const void* x = nullptr;  // [cols, width]
  void* y = nullptr;        // [rows, width]
  Reduce reduce = Reduce::kSum;
  bool weighted = true;                // false reads every entry as 1
  const void* row_scale = nullptr;     // [rows]
  const void* column_scale = nullptr;  // [cols]
  const void* self = nullptr;          // [rows, width]
  const void* self_scale = nullptr;    // [rows]
  const void* bias = nullptr;          // [width]
  Activation activation = Activation::kNone;

  // Whether the reduced rows go to y as they are.
  constexpr bool StoresAsIs() const {
    return row_scale == nullptr && self == nullptr && bias == nullptr &&
           activation == Activation::kNone;
  }
};

}  // namespace tilegraph::kernels
