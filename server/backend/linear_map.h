#pragma once

#include <ATen/core/Tensor.h>

#include "absl/status/statusor.h"
#include "kernels/format/linear_args.h"
#include "server/backend/device.h"

namespace tilegraph::backend {

// An undefined tensor is left out.
struct LinearTerms {
  at::Tensor bias;  // float32
  at::Tensor addend;
  bool may_overwrite_addend = false;
  kernels::Activation activation = kernels::Activation::kNone;
};

// A weight matrix, laid out for rows of one type on one device. It holds its own share of the
// device's budget. Immutable and thread-safe; make it and call it inside Device::Run.
class LinearMap {
 public:
  // `weight` is float32, contiguous, [outputs, inputs], and on the device.
  static absl::StatusOr<LinearMap> Prepare(Device& device, const at::Tensor& weight,
                                           kernels::DType type);

  // activation(x·weightᵀ + addend + bias). The caller has checked the shapes and types.
  absl::StatusOr<at::Tensor> Apply(const at::Tensor& x, const LinearTerms& terms) const;

 private:
  LinearMap(const Device& device, const kernels::LinearShape& shape)
      : device_(&device), shape_(shape) {}

  const Device* device_;
  kernels::LinearShape shape_;
  base::Reservation memory_;
  at::Tensor weight_;  // packed for the kernel or, where there is none, [inputs, outputs]
};

}  // namespace tilegraph::backend
