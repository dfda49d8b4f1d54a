#pragma once

#include <cstdint>

#include "kernels/format/dtype.h"
#include "kernels/format/spmm_args.h"

namespace tilegraph::kernels {

struct LinearShape {
  DType type = DType::kFloat32;  // of x and y: also float16 or bfloat16
  int32_t inputs = 0;
  int32_t outputs = 0;
};

// y = activation(x·weightᵀ + addend + bias), summed in float32 and rounded once.
//
// Dense operands are row-major without padding, and aligned to 16 bytes. Null stands for zeros.
struct LinearArgs : LinearShape {
  int64_t rows = 0;
  const void* x = nullptr;       // [rows, inputs]
  const void* weight = nullptr;  // as PackWeight left it
  void* y = nullptr;             // [rows, outputs]
  const void* addend = nullptr;  // [rows, outputs]; it may be y
  const float* bias = nullptr;   // [outputs]
  Activation activation = Activation::kNone;
};

}  // namespace tilegraph::kernels
