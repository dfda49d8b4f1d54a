#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/prepared_matrix.h"
#include "server/backend/device.h"
#include "server/backend/device_csr.h"
#include "server/backend/lazy.h"
#include "server/backend/operands.h"
#include "server/backend/spmm_operands.h"

namespace tilegraph::backend {

// A matrix that multiplies tensors, and holds its own share of the device's budget. Its entries
// never change. Thread-safe; what touches the device goes inside Device::Run.
class SparseMatrix {
 public:
  // Reserves the room to prepare it, which is left to Prepare or to the first product.
  static absl::StatusOr<std::shared_ptr<const SparseMatrix>> Create(
      Device& device, std::shared_ptr<const kernels::Csr> csr, kernels::PrepareOptions options = {},
      std::string_view purpose = "the matrix");

  absl::Status Prepare() const;
  bool prepared() const { return prepared_.IfMade() != nullptr; }

  Device& device() const { return device_; }
  const kernels::Csr& host() const { return *host_; }

  // Whether the order of the rows is settled: it was given, or has been searched for.
  bool ordered() const { return prepared() || options_.row_order.has_value(); }
  // Empty if it is the rows' own, or is not settled. It may lack the last rows.
  std::span<const int32_t> row_order() const;
  // Until it is prepared, these tell only of the room that is reserved.
  kernels::MatrixStats stats() const;
  // The kernel that Spmm runs for an x of this type and width, or "unprepared".
  std::string_view KernelFor(at::ScalarType type, int64_t width) const;

  // The plain CSR arrays on the device, for the kernels other than SpMM. Copied on first use.
  absl::StatusOr<kernels::CsrView> Plain() const;

  // x is [cols, width] on this device. Mismatched shapes and types are INVALID_ARGUMENT. A
  // complex matrix needs a complex x, which takes sum or mean and neither bias nor activation.
  absl::StatusOr<at::Tensor> Spmm(const at::Tensor& x, const SpmmOptions& options = {}) const;

 private:
  SparseMatrix(Device& device, std::shared_ptr<const kernels::Csr> host,
               kernels::PrepareOptions options, base::Reservation room);

  absl::StatusOr<at::Tensor> ComplexSpmm(const at::Tensor& x, SpmmOptions options) const;
  absl::StatusOr<at::Tensor> RealSpmm(const at::Tensor& x, const SpmmOptions& options) const;

  Device& device_;
  const std::shared_ptr<const kernels::Csr> host_;
  const kernels::PrepareOptions options_;
  mutable base::Reservation room_;  // touched only by the thread that prepares
  Lazy<std::unique_ptr<kernels::PreparedMatrix>> prepared_;
  Lazy<DeviceCsr> plain_;
};

}  // namespace tilegraph::backend
