#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/prepared_matrix.h"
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
};

// A prepared matrix that multiplies tensors. Immutable and thread-safe; call it inside Device::Run.
class SparseMatrix {
 public:
  static absl::StatusOr<std::shared_ptr<const SparseMatrix>> Prepare(
      Device& device, std::shared_ptr<const kernels::Csr> csr,
      const kernels::PrepareOptions& options = {});

  Device& device() const;
  const kernels::Csr& host() const;
  const kernels::PreparedMatrix& prepared() const;

  // The plain CSR arrays on the device, for the kernels other than SpMM. Copied on first use.
  kernels::CsrView DeviceCsr() const;

  // x is [cols, width] on this device. Mismatched shapes and types are INVALID_ARGUMENT.
  absl::StatusOr<at::Tensor> Spmm(const at::Tensor& x, const SpmmOptions& options = {}) const;
};

}  // namespace tilegraph::backend
