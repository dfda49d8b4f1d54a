#include "server/backend/sddmm.h"

#include <ATen/ops/empty.h>

#include <vector>

#include "common/status.h"
#include "kernels/format/arithmetic.h"
#include "kernels/plan/locality.h"
#include "server/backend/operands.h"

namespace tilegraph::backend {
namespace {

// The CPU's kernel takes no 16-bit types.
at::ScalarType WorkType(const Device& device, const at::Tensor& x) {
  return device.gpu() ? x.scalar_type() : at::promoteTypes(x.scalar_type(), at::kFloat);
}

at::Tensor ScoreTilesOf(const Graph& graph) {
  const std::vector<int32_t> order = kernels::ExtendOrder(graph.base()->row_order(), graph.rows());
  return HostTensor(kernels::CutIntoScoreTiles(*graph.HostMatrix(), order));
}

}  // namespace

int64_t EdgeScorer::WorkBytes(const Graph& graph, const at::Tensor& x) {
  const at::ScalarType type = WorkType(graph.device(), x);
  const int64_t row_bytes = x.size(1) * c10::elementSize(type);
  const int64_t padded = kernels::RoundUp(row_bytes, kernels::kPacketBytes);
  const bool widened = type != x.scalar_type();
  const bool copied = widened || (graph.device().gpu() && padded != row_bytes);
  return (widened ? 2 : 1) * graph.entries() * c10::elementSize(type) +
         (copied ? (int64_t{graph.rows()} + graph.cols()) * padded : 0);
}

EdgeScorer::EdgeScorer(const Graph& graph, const at::Tensor& x, const at::Tensor& y)
    : device_(graph.device()),
      type_(x.scalar_type()),
      x_(KernelReady(x.to(WorkType(device_, x)))),
      y_(y.is_same(x) ? x_ : KernelReady(y.to(x_.scalar_type()))),
      scores_(at::empty({graph.entries()}, x_.options())) {
  const at::Tensor tiles = graph.Derived("score tiles", [&] { return ScoreTilesOf(graph); });
  at::Tensor positions;
  if (const EdgeOrder order = graph.UsersEdgeOrder()) {
    positions = graph.Derived("edge order", [&] {
      return HostTensor(order, order->data(), std::ssize(*order), at::kInt);
    });
  }
  args_ = kernels::SddmmArgs{
      .tiles = {DataOf<kernels::ScoreTile>(tiles), static_cast<size_t>(tiles.size(0))},
      .type = *KernelType(x_.scalar_type()),
      .rows = graph.rows(),
      .cols = graph.cols(),
      .width = static_cast<int32_t>(x.size(1)),
      .x = DataOf(x_),
      .y = DataOf(y_),
      .order = DataOf<int32_t>(positions),
      .scores = scores_.data_ptr()};
}

absl::StatusOr<at::Tensor> EdgeScorer::Score() const {
  TG_RETURN_IF_ERROR(kernels::Run(args_, device_.gpu(), device_.context()));
  device_.NoteKernel("sddmm");
  return scores_.scalar_type() == type_ ? scores_ : scores_.to(type_);
}

}  // namespace tilegraph::backend
