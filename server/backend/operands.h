#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/spmm_args.h"

namespace tilegraph::backend {

// The kernels' name for a float or complex type; INVALID_ARGUMENT for any other.
absl::StatusOr<kernels::DType> KernelType(at::ScalarType type);
at::ScalarType TorchType(kernels::DType type);

// A tensor in host memory that views `elements`, which `owner` keeps alive.
at::Tensor HostTensor(std::shared_ptr<const void> owner, const void* elements,
                      at::IntArrayRef shape, at::ScalarType type);

// The same for a vector, which it takes over: [size] of numbers, or [size, bytes] of records.
template <typename T>
at::Tensor HostTensor(std::vector<T> elements) {
  const auto owner = std::make_shared<const std::vector<T>>(std::move(elements));
  if constexpr (std::is_arithmetic_v<T>) {
    return HostTensor(owner, owner->data(), std::ssize(*owner), c10::CppTypeToScalarType<T>::value);
  } else {
    return HostTensor(owner, owner->data(), {std::ssize(*owner), sizeof(T)}, at::kByte);
  }
}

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
