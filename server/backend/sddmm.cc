#include "server/backend/sddmm.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "common/status.h"
#include "kernels/algebra.h"
#include "kernels/format/arithmetic.h"

namespace tilegraph::backend {
namespace {

// How the kernel takes a dense operand. Added zeros change no score.
struct RowFormat {
  RowFormat(const Device& device, const at::Tensor& x)
      : type(device.gpu() ? x.scalar_type() : at::promoteTypes(x.scalar_type(), at::kFloat)),
        width(kernels::RoundUp(std::max<int64_t>(x.size(1), 1),
                               kernels::kSddmmRowAlignment / c10::elementSize(type))) {}

  bool Fits(const at::Tensor& dense) const {
    return dense.scalar_type() == type && dense.size(1) == width;
  }

  at::Tensor Convert(const at::Tensor& dense) const {
    if (!Fits(dense)) return at::constant_pad_nd(dense.to(type), {0, width - dense.size(1)});
    const auto address = reinterpret_cast<uintptr_t>(dense.const_data_ptr());
    return address % kernels::kSddmmRowAlignment == 0 ? dense : dense.clone();
  }

  at::ScalarType type;
  int64_t width;
};

// Scores need no merging, so a hub's segments can stay among its neighbours', and can be shorter
// than attention's, which evens out the work.
at::Tensor UploadSegments(const SparseMatrix& matrix) {
  constexpr int32_t kEntries = 64;
  const kernels::Csr& csr = matrix.host();
  const std::span<const int32_t> order = matrix.prepared().row_order();
  std::vector<kernels::Segment> segments;
  for (int32_t i = 0; i < csr.rows; ++i) {
    const int32_t row = order.empty() ? i : order[i], end = csr.offsets[row + 1];
    for (int32_t begin = csr.offsets[row]; begin < end; begin += kEntries) {
      segments.push_back({row, begin, std::min(begin + kEntries, end)});
    }
  }
  return matrix.device().Upload(segments.data(), {std::ssize(segments), sizeof(kernels::Segment)},
                                at::kByte);
}

}  // namespace

absl::StatusOr<EdgeScorer> EdgeScorer::Create(const Graph& graph) {
  TG_ASSIGN_OR_RETURN(auto matrix, graph.Matrix());
  return EdgeScorer(graph, std::move(matrix));
}

EdgeScorer::EdgeScorer(const Graph& graph, std::shared_ptr<const SparseMatrix> matrix)
    : matrix_(std::move(matrix)),
      entries_(matrix_->DeviceCsr()),
      segments_(graph.Derived("score segments", [&] { return UploadSegments(*matrix_); })) {
  if (const EdgeOrder order = graph.UsersEdgeOrder()) {
    order_ = graph.Derived("edge order", [&] {
      return graph.device().Upload(order->data(), std::ssize(*order), at::kInt);
    });
  }
}

int64_t EdgeScorer::WorkBytes(const Graph& graph, const at::Tensor& x) {
  const RowFormat format(graph.device(), x);
  const int64_t converted =
      format.Fits(x) ? 0 : (int64_t{graph.rows()} + graph.cols()) * format.width;
  const int copies = format.type == x.scalar_type() ? 1 : 2;
  return copies * (graph.entries() + converted) * c10::elementSize(format.type);
}

absl::StatusOr<at::Tensor> EdgeScorer::Score(const at::Tensor& x, const at::Tensor& y) const {
  Device& device = matrix_->device();
  const RowFormat format(device, x);
  const at::Tensor rows = format.Convert(x);
  const at::Tensor columns = y.is_same(x) ? rows : format.Convert(y);
  at::Tensor scores = at::empty({entries_.entries}, rows.options());
  TG_ASSIGN_OR_RETURN(const kernels::DType type, KernelType(format.type));
  const kernels::SddmmArgs args{
      .type = type,
      .width = static_cast<int32_t>(format.width),
      .x = rows.const_data_ptr(),
      .y = columns.const_data_ptr(),
      .order = order_.defined() ? order_.const_data_ptr<int32_t>() : nullptr,
      .scores = scores.data_ptr()};
  const kernels::Segments segments{
      .of_rows = static_cast<const kernels::Segment*>(segments_.const_data_ptr()),
      .row_count = segments_.size(0)};
  TG_RETURN_IF_ERROR(
      kernels::Sddmm(entries_, segments, args, device.gpu().has_value(), device.context()));
  device.NoteKernel("sddmm");
  return scores.to(x.scalar_type());
}

}  // namespace tilegraph::backend
