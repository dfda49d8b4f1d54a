#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/format/csr.h"
#include "kernels/format/spgemm_args.h"
#include "server/backend/device.h"

namespace tilegraph::backend {

// A·B on a device, a block of rows at a time. Make and use it inside Device::Run.
class SparseProduct {
 public:
  struct Entries {
    at::Tensor columns;  // int32, ascending within a row
    at::Tensor values;   // summed in float64, and rounded once
  };

  // The wider of the two types; a binary matrix counts as float32.
  static at::ScalarType TypeOf(const kernels::Csr& a, const kernels::Csr& b);

  // The device memory that the operands take, and that Multiply takes for each entry.
  static int64_t OperandBytes(const Device& device, const kernels::Csr& a, const kernels::Csr& b);
  static int64_t EntryBytes(at::ScalarType type);

  // Both outlive it, and A has as many columns as B has rows.
  SparseProduct(Device& device, const kernels::Csr& a, const kernels::Csr& b);

  // How many entries each of the rows has, as int32.
  absl::StatusOr<at::Tensor> Count(const kernels::RowBlock& block) const;

  // `offsets` is int32, on the device: where each row starts among the block's `entries`.
  absl::StatusOr<Entries> Multiply(const kernels::RowBlock& block, const at::Tensor& offsets,
                                   int64_t entries) const;

 private:
  kernels::CsrView Place(const kernels::Csr& matrix);
  absl::Status Run(const kernels::SpgemmArgs& args) const;

  Device& device_;
  const at::ScalarType type_;
  std::vector<at::Tensor> operands_;
  kernels::SpgemmArgs args_;
};

}  // namespace tilegraph::backend
