#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "kernels/format/spmm_args.h"
#include "server/backend/device.h"

namespace tilegraph::backend {

// kernels::SpmmArgs in tensors; an undefined tensor is left out. Scales and bias may be of any
// float type.
struct SpmmOptions {
  kernels::Reduce reduce = kernels::Reduce::kSum;
  bool weighted = true;
  at::Tensor row_scale;
  at::Tensor column_scale;
  at::Tensor self;
  at::Tensor self_scale;
  at::Tensor bias;
  kernels::Activation activation = kernels::Activation::kNone;
  at::Tensor out;  // where SparseMatrix writes the result, in place of a new tensor
};

// The tensors of a real product, checked and converted as the kernels take them.
struct SpmmOperands {
  // For a matrix of `rows` rows. Mismatched shapes and types are INVALID_ARGUMENT.
  static absl::StatusOr<SpmmOperands> Of(const Device& device, int64_t rows, const at::Tensor& x,
                                         const SpmmOptions& options);

  kernels::SpmmArgs args;
  at::Tensor y;
  absl::InlinedVector<at::Tensor, 6> inputs;  // that the arguments point into
};

absl::Status CheckShapeOfX(const at::Tensor& x, int64_t rows, int64_t cols);

}  // namespace tilegraph::backend
