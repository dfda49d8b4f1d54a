#include "server/backend/live_matrix.h"

#include <algorithm>
#include <numeric>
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

// The options for the rows that `pick` takes from a tensor.
template <typename Pick>
SpmmOptions ForRows(SpmmOptions options, const Pick& pick) {
  for (at::Tensor* by_row : {&options.row_scale, &options.self, &options.self_scale}) {
    if (by_row->defined()) *by_row = pick(*by_row);
  }
  return options;
}

}  // namespace

absl::StatusOr<LiveMatrix::Patch> LiveMatrix::MakePatch(bool additive) const {
  Device& device = base_->device();
  const auto prepare = [&](Csr part, bool in_place) {
    return PrepareInBudget(device, std::make_shared<const Csr>(std::move(part)),
                           {.transient = true, .skip_empty_rows = in_place},
                           "the graph's pending changes");
  };
  Patch patch;
  std::vector<int32_t> rows = host_.RowsIn(LiveCsr::RowState::kRewritten);
  if (!additive) {
    std::ranges::copy(host_.RowsIn(LiveCsr::RowState::kAppended), std::back_inserter(rows));
  } else if (Csr appended = host_.Appended(); appended.entries() > 0) {
    TG_ASSIGN_OR_RETURN(patch.appended, prepare(std::move(appended), /*in_place=*/true));
  }
  if (!rows.empty()) {
    TG_ASSIGN_OR_RETURN(patch.rewritten, prepare(host_.Select(rows), /*in_place=*/false));
    patch.rewritten_rows = device.Upload(rows.data(), std::ssize(rows), at::kInt).to(at::kLong);
  }
  return patch;
}

at::Tensor LiveMatrix::InverseLengths() const {
  return TensorOn(base_->device(), inverse_lengths_, [&] {
    std::vector<double> inverses(host_.rows());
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
  main = ForRows(main, [&](const at::Tensor& all) { return all.narrow(0, 0, base.rows); });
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
    const at::Tensor& rows = patch->rewritten_rows;
    const auto pick = [&](const at::Tensor& all) { return all.index_select(0, rows); };
    TG_ASSIGN_OR_RETURN(const at::Tensor again, patch->rewritten->Spmm(x, ForRows(options, pick)));
    y.index_copy_(0, rows, again);
  }
  return y;
}

std::shared_ptr<const Csr> LiveMatrix::HostMatrix() const {
  if (!host_.changed()) return {base_, &base_->host()};
  return folded_.Get([&] {
    std::vector<int32_t> rows(host_.rows());
    std::iota(rows.begin(), rows.end(), 0);
    return std::make_shared<const Csr>(host_.Select(rows));
  });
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
