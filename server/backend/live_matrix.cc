#include "server/backend/live_matrix.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/status.h"
#include "kernels/algebra.h"
#include "server/backend/folding.h"
#include "server/backend/room.h"
#include "server/backend/run_on.h"

namespace tilegraph::backend {
namespace {

using kernels::Csr;
using kernels::Reduce;
using MatrixPtr = std::shared_ptr<const SparseMatrix>;

// Rewriting the changed rows is exact, and needs no copy of the base's CSR. It is cheap enough
// while they have up to this share of the entries.
constexpr int64_t kEntriesPerRewrittenEntry = 64;

absl::StatusOr<MatrixPtr> Prepare(Device& device, std::shared_ptr<const Csr> csr,
                                  kernels::PrepareOptions options, std::string_view purpose) {
  TG_ASSIGN_OR_RETURN(MatrixPtr matrix,
                      SparseMatrix::Create(device, std::move(csr), std::move(options), purpose));
  TG_RETURN_IF_ERROR(matrix->Prepare());
  return matrix;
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

absl::StatusOr<const LiveMatrix::Patch*> LiveMatrix::PatchFor(const at::Tensor& x,
                                                              Reduce reduce) const {
  const bool may_amend = !x.is_complex() && !host_.complex() &&
                         (reduce == Reduce::kSum || reduce == Reduce::kMean) &&
                         host_.touched_entries() > host_.entries() / kEntriesPerRewrittenEntry;
  return (may_amend ? sum_patch_ : rewriting_patch_).TryGet([&] {
    return RunOn(base_->device(), [&] { return MakePatch(may_amend && base_->Plain().ok()); });
  });
}

absl::StatusOr<LiveMatrix::Patch> LiveMatrix::MakePatch(bool amend) const {
  constexpr std::string_view kPurpose = "the graph's pending changes";
  Device& device = base_->device();
  auto [amended_rows, edits, rewritten_rows, rewritten] = MakeHostPatch(host_, amend);
  Patch patch;
  if (!amended_rows.empty()) {
    TG_ASSIGN_OR_RETURN(
        patch.edits,
        DeviceCsr::Place(device, std::make_shared<const Csr>(std::move(edits)), kPurpose));
    patch.amended_rows = KeepOn(device, HostTensor(std::move(amended_rows)), kPurpose);
  }
  if (rewritten_rows.empty()) return patch;
  // Once they are more than a few, whole rows share columns with their neighbours in this order.
  if (std::ssize(rewritten_rows) > host_.rows() / 100) SortAs(base_->row_order(), rewritten_rows);
  TG_ASSIGN_OR_RETURN(
      patch.rewritten,
      Prepare(device, std::make_shared<const Csr>(std::move(rewritten)),
              {.transient = true, .only_rows = std::move(rewritten_rows)}, kPurpose));
  return patch;
}

// `options` are those of the base's product, but with the scales of all the columns.
absl::Status LiveMatrix::Amend(const Patch& patch, const at::Tensor& x,
                               const SpmmOptions& options) const {
  Device& device = base_->device();
  TG_ASSIGN_OR_RETURN(const auto operands, SpmmOperands::Of(device, host_.base().rows, x, options));
  TG_ASSIGN_OR_RETURN(const kernels::CsrView base, base_->Plain());
  device.NoteKernel("amend");
  return kernels::Run(kernels::AmendArgs{operands.args, base, patch.edits.view(),
                                         DataOf<int32_t>(patch.amended_rows)},
                      device.gpu(), device.context());
}

at::Tensor LiveMatrix::InverseLengths() const {
  return Derived("inverse row lengths", [&] {
    std::vector<double> inverses(host_.rows());
#pragma omp parallel for if (host_.rows() > 1 << 16)
    for (int32_t row = 0; row < host_.rows(); ++row) {
      inverses[row] = 1.0 / std::max(1, host_.RowLength(row));
    }
    return HostTensor(std::move(inverses));
  });
}

absl::StatusOr<at::Tensor> LiveMatrix::Spmm(const at::Tensor& x, const SpmmOptions& options) const {
  if (!host_.changed()) return base_->Spmm(x, options);
  TG_RETURN_IF_ERROR(CheckShapeOfX(x, host_.rows(), host_.cols()));
  TG_ASSIGN_OR_RETURN(const Patch* patch, PatchFor(x, options.reduce));
  const bool amends = patch->amended_rows.defined() && x.size(1) > 0;

  const Csr& base = host_.base();
  SpmmOptions main = options;
  if (amends && options.reduce == Reduce::kMean) {  // the base does not know the rows' lengths
    main.reduce = Reduce::kSum;
    main.row_scale = InverseLengths();
    if (options.row_scale.defined()) main.row_scale = main.row_scale.mul(options.row_scale);
  }
  for (at::Tensor* by_row : {&main.row_scale, &main.self, &main.self_scale}) {
    if (by_row->defined()) *by_row = by_row->narrow(0, 0, base.rows);
  }
  if (main.column_scale.defined()) main.column_scale = main.column_scale.narrow(0, 0, base.cols);
  if (amends) main.activation = kernels::Activation::kNone;
  at::Tensor y =
      x.new_empty({host_.rows(), x.size(1)}, x.options().device(base_->device().torch_device()));
  main.out = y.narrow(0, 0, base.rows);
  TG_RETURN_IF_ERROR(base_->Spmm(x.narrow(0, 0, base.cols), main).status());

  if (amends) {
    main.column_scale = options.column_scale;
    TG_RETURN_IF_ERROR(Amend(*patch, x, main));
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
  return folded_.Get([&] { return std::make_shared<const Csr>(Fold(host_)); });
}

EdgeOrder LiveMatrix::UsersEdgeOrder() const {
  return edge_order_.Get([&] { return FoldEdgeOrder(host_); });
}

absl::StatusOr<MatrixPtr> LiveMatrix::Matrix() const {
  if (!host_.changed()) {
    TG_RETURN_IF_ERROR(base_->Prepare());
    return base_;
  }
  TG_ASSIGN_OR_RETURN(const MatrixPtr* matrix, matrix_.TryGet([&] {
    return Prepare(base_->device(), HostMatrix(), {.transient = true}, "the changed graph");
  }));
  return *matrix;
}

absl::StatusOr<MatrixPtr> LiveMatrix::Transposed() const {
  TG_ASSIGN_OR_RETURN(const MatrixPtr* matrix, transposed_.TryGet([&] {
    return Prepare(base_->device(), std::make_shared<const Csr>(kernels::Transpose(*HostMatrix())),
                   {.transient = host_.changed()}, "the graph's transpose");
  }));
  return *matrix;
}

at::Tensor LiveMatrix::Derived(std::string_view key, absl::FunctionRef<at::Tensor()> make) const {
  absl::ReleasableMutexLock lock(mutex_);
  const Lazy<at::Tensor>& lazy = derived_[std::string(key)];
  lock.Release();
  Device& device = base_->device();
  return TensorOn(device, lazy,
                  [&] { return KeepOn(device, make(), absl::StrCat("the graph's ", key)); });
}

}  // namespace tilegraph::backend
