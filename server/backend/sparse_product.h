#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/algebra.h"
#include "kernels/format/csr.h"
#include "server/backend/device.h"
#include "server/backend/row_totals.h"

namespace tilegraph::backend {

// Entries that are exactly zero are never kept, as in SciPy.
struct Selection {
  bool drop_diagonal = false;
  int32_t top_k = 0;  // if not 0, only this many of a row's largest entries
};

// A·B on a device, a block of rows at a time. Make and use it inside Device::Run: first CountTerms,
// then CountEntries on every block in order, and then Multiply and Select on any.
class SparseProduct {
 public:
  struct Entries {
    at::Tensor columns;  // int32, ascending within a row
    at::Tensor values;   // summed in 64 bits, and rounded once
  };

  // The wider of the two types; a binary matrix counts as float32.
  static at::ScalarType TypeOf(const kernels::Csr& a, const kernels::Csr& b);

  // The device memory that it takes besides Entries.
  static int64_t WorkBytes(const Device& device, const kernels::Csr& a, const kernels::Csr& b);

  // Both outlive it, and A has as many columns as B has rows.
  SparseProduct(Device& device, const kernels::Csr& a, const kernels::Csr& b, Selection selection);

  absl::Status CountTerms();
  absl::Status CountEntries(kernels::RowBlock block);

  const RowTotals& terms() const { return terms_; }
  const RowTotals& entries() const { return entries_; }
  const RowTotals& selected() const { return largest_ ? *largest_ : entries_; }

  absl::StatusOr<Entries> Multiply(kernels::RowBlock block) const;

  // Applies top-k. What is left may still have zeros and the diagonal, but in no other's place.
  absl::StatusOr<Entries> Select(kernels::RowBlock block, const Entries& all) const;

 private:
  kernels::CsrView Place(const kernels::Csr& matrix);
  Entries Allocate(kernels::RowBlock block, const RowTotals& totals) const;
  absl::Status Run(const kernels::AlgebraArgs& args) const;

  Device& device_;
  const at::ScalarType type_;
  const Selection selection_;
  std::vector<at::Tensor> operands_;
  kernels::Factors factors_;
  RowTotals terms_, entries_;
  std::optional<RowTotals> largest_;  // with top-k
};

}  // namespace tilegraph::backend
