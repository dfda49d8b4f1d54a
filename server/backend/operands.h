#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/format/spmm_args.h"

namespace tilegraph::backend {

// The kernels' name for a float or complex type; INVALID_ARGUMENT for any other.
absl::StatusOr<kernels::DType> KernelType(at::ScalarType type);
at::ScalarType TorchType(kernels::DType type);

// The tensor as kernels take it, contiguous and aligned. An undefined one stays so.
inline at::Tensor KernelReady(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const at::Tensor dense = tensor.contiguous();
  const auto address = reinterpret_cast<uintptr_t>(dense.const_data_ptr());
  return address % kernels::kPacketBytes == 0 ? dense : dense.clone();
}

// Null for an undefined tensor.
template <typename T = void>
const T* DataOf(const at::Tensor& tensor) {
  return tensor.defined() ? static_cast<const T*>(tensor.const_data_ptr()) : nullptr;
}

}  // namespace tilegraph::backend
