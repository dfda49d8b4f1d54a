#include "server/backend/live_matrix.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/status.h"

namespace tilegraph::backend {
namespace {

using kernels::Csr;
using kernels::Reduce;
using MatrixPtr = std::shared_ptr<const SparseMatrix>;

// A matrix that holds its own share of the device's budget.
absl::StatusOr<MatrixPtr> PrepareInBudget(Device& device, std::shared_ptr<const Csr> csr,
                                          const kernels::PrepareOptions& options,
                                          std::string_view purpose) {
  auto held = std::make_shared<std::pair<base::Reservation, MatrixPtr>>();
  TG_ASSIGN_OR_RETURN(held->first, device.memory().Reserve(kernels::PrepareBytes(*csr), purpose));
  TG_ASSIGN_OR_RETURN(held->second, SparseMatrix::Prepare(device, std::move(csr), options));
  held->first.ShrinkTo(held->second->prepared().stats().device_bytes);
  return MatrixPtr(held, held->second.get());
}

// Sorts ascending rows as in `order`, after which come those that it does not have.
void SortAs(std::span<const int32_t> order, std::vector<int32_t>& rows) {
  std::vector<bool> listed(order.size());
  for (const int32_t row : rows) {
    if (row < std::ssize(order)) listed[row] = true;
  }
  std::ranges::copy_if(order, rows.begin(), [&](int32_t row) { return listed[row]; });
}

}  // namespace

absl::StatusOr<LiveMatrix::Patch> LiveMatrix::MakePatch(bool additive) const {
  const auto prepare = [&](LiveCsr::Part& part) -> absl::StatusOr<MatrixPtr> {
    if (part.rows.empty()) return nullptr;
    return PrepareInBudget(base_->device(), std::make_shared<const Csr>(std::move(part.matrix)),
                           {.transient = true, .only_rows = std::move(part.rows)},
                           "the graph's pending changes");
  };
  auto [appended, rewritten] = host_.MakePatch(additive);
  // Once they are more than a few, whole rows share columns with their neighbours in this order.
  if (std::ssize(rewritten.rows) > host_.rows() / 100) {
    SortAs(base_->prepared().row_order(), rewritten.rows);
  }
  Patch patch;
  TG_ASSIGN_OR_RETURN(patch.appended, prepare(appended));
  TG_ASSIGN_OR_RETURN(patch.rewritten, prepare(rewritten));
  return patch;
}

at::Tensor LiveMatrix::InverseLengths() const {
  return TensorOn(base_->device(), inverse_lengths_, [&] {
    std::vector<double> inverses(host_.rows());
#pragma omp parallel for if (host_.rows() > 1 << 16)
    for (int32_t row = 0; row < host_.rows(); ++row) {
      inverses[row] = 1.0 / std::max(1, host_.RowLength(row));
    }
    return base_->device().Upload(inverses.data(), host_.rows(), at::kDouble);
  });
}

absl::StatusOr<at::Tensor> LiveMatrix::Spmm(const at::Tensor& x, const SpmmOptions& options) const {
  if (!host_.changed()) return base_->Spmm(x, options);
  if (x.dim() != 2 || x.size(0) != host_.cols()) {
    return Invalid("X has shape ", c10::str(x.sizes()), ", but a ", host_.rows(), " x ",
                   host_.cols(), " matrix needs [", host_.cols(), ", width]");
  }
  const bool additive = options.reduce == Reduce::kSum || options.reduce == Reduce::kMean;
  const Lazy<Patch>& lazy = additive ? sum_patch_ : extreme_patch_;
  TG_ASSIGN_OR_RETURN(const Patch* patch,
                      lazy.GetOn(base_->device(), [&] { return MakePatch(additive); }));

  const Csr& base = host_.base();
  SpmmOptions main = options;
  if (patch->appended && options.reduce == Reduce::kMean) {  // neither part knows the row's length
    main.reduce = Reduce::kSum;
    main.row_scale = InverseLengths();
    if (options.row_scale.defined()) main.row_scale = main.row_scale.mul(options.row_scale);
  }
  for (at::Tensor* by_row : {&main.row_scale, &main.self, &main.self_scale}) {
    if (by_row->defined()) *by_row = by_row->narrow(0, 0, base.rows);
  }
  if (main.column_scale.defined()) main.column_scale = main.column_scale.narrow(0, 0, base.cols);
  if (patch->appended) main.activation = kernels::Activation::kNone;
  at::Tensor y =
      x.new_empty({host_.rows(), x.size(1)}, x.options().device(base_->device().torch_device()));
  main.out = y.narrow(0, 0, base.rows);
  TG_RETURN_IF_ERROR(base_->Spmm(x.narrow(0, 0, base.cols), main).status());

  if (patch->appended) {
    const SpmmOptions in_place{.weighted = options.weighted,
                               .row_scale = main.row_scale,
                               .column_scale = options.column_scale,
                               .self = main.out,
                               .out = main.out};
    TG_RETURN_IF_ERROR(patch->appended->Spmm(x, in_place).status());
    if (options.activation == kernels::Activation::kRelu) main.out.relu_();
  }
  if (patch->rewritten) {
    SpmmOptions again = options;
    again.out = y;
    TG_RETURN_IF_ERROR(patch->rewritten->Spmm(x, again).status());
  }
  return y;
}

std::shared_ptr<const Csr> LiveMatrix::HostMatrix() const {
  if (!host_.changed()) return {base_, &base_->host()};
  return folded_.Get([&] { return std::make_shared<const Csr>(host_.Fold()); });
}

EdgeOrder LiveMatrix::UsersEdgeOrder() const {
  return edge_order_.Get([&] { return host_.UsersEdgeOrder(); });
}

absl::StatusOr<MatrixPtr> LiveMatrix::Matrix() const {
  if (!host_.changed()) return base_;
  TG_ASSIGN_OR_RETURN(const MatrixPtr* matrix, matrix_.GetOn(base_->device(), [&] {
    return PrepareInBudget(base_->device(), HostMatrix(), {.transient = true}, "the changed graph");
  }));
  return *matrix;
}

absl::StatusOr<MatrixPtr> LiveMatrix::Transposed() const {
  TG_ASSIGN_OR_RETURN(const MatrixPtr* matrix, transposed_.GetOn(base_->device(), [&] {
    return PrepareInBudget(base_->device(),
                           std::make_shared<const Csr>(kernels::Transpose(*HostMatrix())),
                           {.transient = host_.changed()}, "the graph's transpose");
  }));
  return *matrix;
}

at::Tensor LiveMatrix::Derived(std::string_view key, absl::FunctionRef<at::Tensor()> make) const {
  absl::ReleasableMutexLock lock(mutex_);
  const Lazy<at::Tensor>& lazy = derived_[std::string(key)];
  lock.Release();
  return TensorOn(base_->device(), lazy, make);
}

}  // namespace tilegraph::backend
