#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <mutex>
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
  at::Tensor out;  // where SparseMatrix writes the result, in place of a new tensor
};

// The kernels' name for a float or complex type; INVALID_ARGUMENT for any other.
absl::StatusOr<kernels::DType> KernelType(at::ScalarType type);
at::ScalarType TorchType(kernels::DType type);

// A prepared matrix that multiplies tensors. Immutable and thread-safe; call it inside Device::Run.
class SparseMatrix {
 public:
  static absl::StatusOr<std::shared_ptr<const SparseMatrix>> Prepare(
      Device& device, std::shared_ptr<const kernels::Csr> csr,
      const kernels::PrepareOptions& options = {});

  Device& device() const { return device_; }
  const kernels::Csr& host() const { return *host_; }
  const kernels::PreparedMatrix& prepared() const { return *prepared_; }

  // The plain CSR arrays on the device, for the kernels other than SpMM. Copied on first use.
  kernels::CsrView DeviceCsr() const;

  // x is [cols, width] on this device. Mismatched shapes and types are INVALID_ARGUMENT. A
  // complex matrix needs a complex x, which takes sum or mean and neither bias nor activation.
  absl::StatusOr<at::Tensor> Spmm(const at::Tensor& x, const SpmmOptions& options = {}) const;

  // The kernel that Spmm runs for an x of this type and width.
  std::string_view KernelFor(at::ScalarType type, int64_t width,
                             const SpmmOptions& options = {}) const;

 private:
  SparseMatrix(Device& device, std::shared_ptr<const kernels::Csr> host,
               std::unique_ptr<kernels::PreparedMatrix> prepared, bool one_stream);

  absl::StatusOr<at::Tensor> ComplexSpmm(const at::Tensor& x, SpmmOptions options) const;
  absl::StatusOr<at::Tensor> RealSpmm(const at::Tensor& x, const SpmmOptions& options) const;

  Device& device_;
  std::shared_ptr<const kernels::Csr> host_;
  std::unique_ptr<kernels::PreparedMatrix> prepared_;
  const bool one_stream_;
  mutable std::once_flag copied_;
  mutable at::Tensor offsets_, columns_, values_;
};

}  // namespace tilegraph::backend
