#include "server/backend/sparse_product.h"

#include <ATen/ops/clamp_max.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "common/status.h"
#include "server/backend/operands.h"

namespace tilegraph::backend {
namespace {

using kernels::RowBlock;

at::ScalarType SumType(at::ScalarType type) { return at::promoteTypes(type, at::kDouble); }

kernels::BlockEntries ViewOf(RowBlock block, const RowTotals& totals,
                             const SparseProduct::Entries& entries) {
  return {block, totals.offsets().const_data_ptr<int64_t>(), entries.columns.data_ptr<int32_t>(),
          entries.values.data_ptr(), *KernelType(entries.values.scalar_type())};
}

}  // namespace

at::ScalarType SparseProduct::TypeOf(const kernels::Csr& a, const kernels::Csr& b) {
  return at::promoteTypes(TorchType(a.view().value_type), TorchType(b.view().value_type));
}

int64_t SparseProduct::WorkBytes(const Device& device, const kernels::Csr& a,
                                 const kernels::Csr& b) {
  const auto bytes = [&](const kernels::Csr& matrix) {
    const int64_t widened = matrix.binary() ? 0 : c10::elementSize(SumType(TypeOf(a, b)));
    return (device.gpu() ? matrix.bytes() : 0) + widened * matrix.entries();
  };
  constexpr int64_t kRowBytes = 4 * sizeof(int64_t) + kernels::kSpgemmRowBytes;
  return bytes(a) + (&a == &b ? 0 : bytes(b)) + kRowBytes * a.rows;
}

SparseProduct::SparseProduct(Device& device, const kernels::Csr& a, const kernels::Csr& b,
                             Selection selection)
    : device_(device),
      type_(TypeOf(a, b)),
      selection_(selection),
      terms_(device, a.rows),
      entries_(device, a.rows) {
  factors_.a = Place(a);
  factors_.b = &a == &b ? factors_.a : Place(b);
  if (selection.top_k > 0) largest_.emplace(device, a.rows);
}

kernels::CsrView SparseProduct::Place(const kernels::Csr& matrix) {
  const auto place = [&](const void* host, int64_t size, at::ScalarType from, at::ScalarType to) {
    const at::Tensor borrowed = at::from_blob(const_cast<void*>(host), {size}, from);
    return operands_.emplace_back(device_.ToDevice(borrowed).to(to));
  };
  const auto indices = [&](const std::vector<int32_t>& host) {
    return place(host.data(), std::ssize(host), at::kInt, at::kInt).const_data_ptr<int32_t>();
  };
  kernels::CsrView view = matrix.view();
  view.offsets = indices(matrix.offsets);
  view.columns = indices(matrix.columns);
  if (view.values != nullptr) {
    view.values = place(view.values, view.entries, TorchType(view.value_type), SumType(type_))
                      .const_data_ptr();
  }
  view.value_type = *KernelType(SumType(type_));
  return view;
}

absl::Status SparseProduct::Run(const kernels::AlgebraArgs& args) const {
  device_.NoteKernel("spgemm");
  return kernels::Run(args, device_.gpu(), device_.context());
}

absl::Status SparseProduct::CountTerms() {
  TG_RETURN_IF_ERROR(
      Run(kernels::CountTermsArgs{factors_, terms_.offsets().data_ptr<int64_t>() + 1}));
  terms_.AddUp({0, factors_.a.rows});
  return absl::OkStatus();
}

absl::Status SparseProduct::CountEntries(RowBlock block) {
  TG_RETURN_IF_ERROR(Run(kernels::SpgemmArgs{factors_,
                                             terms_.offsets().const_data_ptr<int64_t>(),
                                             entries_.offsets().data_ptr<int64_t>() + 1,
                                             {block}}));
  if (largest_) {
    at::Tensor kept = largest_->Ends(block);
    at::clamp_max_out(kept, entries_.Ends(block), selection_.top_k);
    largest_->AddUp(block);
  }
  entries_.AddUp(block);
  return absl::OkStatus();
}

SparseProduct::Entries SparseProduct::Allocate(RowBlock block, const RowTotals& totals) const {
  const int64_t count = totals.Before(block.end) - totals.Before(block.first);
  const at::TensorOptions options = at::device(device_.torch_device());
  return {at::empty({count}, options.dtype(at::kInt)), at::empty({count}, options.dtype(type_))};
}

absl::StatusOr<SparseProduct::Entries> SparseProduct::Multiply(RowBlock block) const {
  Entries all = Allocate(block, entries_);
  TG_RETURN_IF_ERROR(Run(kernels::SpgemmArgs{factors_, terms_.offsets().const_data_ptr<int64_t>(),
                                             /*lengths=*/nullptr, ViewOf(block, entries_, all)}));
  return all;
}

absl::StatusOr<SparseProduct::Entries> SparseProduct::Select(RowBlock block,
                                                             const Entries& all) const {
  if (!largest_) return all;
  Entries kept = Allocate(block, *largest_);
  TG_RETURN_IF_ERROR(Run(kernels::KeepLargestArgs{
      ViewOf(block, entries_, all), ViewOf(block, *largest_, kept), selection_.drop_diagonal}));
  return kept;
}

}  // namespace tilegraph::backend
