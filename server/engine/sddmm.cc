#include "server/engine/sddmm.h"

#include <optional>

#include "common/status.h"
#include "server/backend/sddmm.h"
#include "server/engine/cost.h"
#include "server/engine/operands.h"

namespace tilegraph::engine {
namespace {

absl::Status CheckOperand(const char* name, const Dense& dense, const store::GraphVersion& graph,
                          int64_t rows) {
  const at::Tensor& tensor = dense.tensor;
  if (tensor.is_floating_point() && tensor.dim() == 2 && tensor.size(0) == rows) {
    return absl::OkStatus();
  }
  return Invalid(name, " is ", dense.Describe(), ", but the ", graph.matrix->rows(), " x ",
                 graph.matrix->cols(), " graph ", base::Quoted(graph.name),
                 " needs real floats of [", rows, ", width]");
}

absl::Status Check(const SddmmRequest& request, const store::GraphVersion& graph) {
  const Dense &x = request.x, &y = request.y;
  if (!x.defined()) return Invalid("the request has no X");
  TG_RETURN_IF_ERROR(CheckOperand("X", x, graph, graph.matrix->rows()));
  if (!y.defined()) {
    if (graph.matrix->rows() == graph.matrix->cols() && !graph.nodes.bipartite()) {
      return absl::OkStatus();
    }
    return Invalid("the columns of the graph ", base::Quoted(graph.name),
                   " are not its rows, so it needs a Y of [", graph.matrix->cols(), ", width]");
  }
  TG_RETURN_IF_ERROR(CheckOperand("Y", y, graph, graph.matrix->cols()));
  if (x.tensor.scalar_type() != y.tensor.scalar_type() || x.tensor.size(1) != y.tensor.size(1)) {
    return Invalid("X is ", x.Describe(), " and Y is ", y.Describe(),
                   ", but they must be of one type and width");
  }
  return absl::OkStatus();
}

absl::Status ListEdges(Engine& engine, Call& call, const store::GraphVersion& graph,
                       SddmmResult& result) {
  const std::shared_ptr<const kernels::Csr> matrix = graph.matrix->HostMatrix();
  const store::IdTable row_ids = graph.nodes.table(), column_ids = graph.ColumnIds();
  // An index, and an id of the usual size both as a value and in a tensor.
  const auto end_bytes = [](const store::IdTable& ids) {
    return 4 + 2 * std::max<int64_t>(8, ids.bytes() / std::max(ids.size(), 1));
  };
  TG_RETURN_IF_ERROR(call.Reserve(engine.host_memory(),
                                  matrix->entries() * (end_bytes(row_ids) + end_bytes(column_ids)),
                                  "listing the edges"));
  const backend::EdgeOrder order = graph.matrix->UsersEdgeOrder();
  std::vector<int32_t> rows(matrix->entries()), columns(matrix->entries());
  for (int32_t row = 0; row < matrix->rows; ++row) {
    for (int32_t entry = matrix->offsets[row]; entry < matrix->offsets[row + 1]; ++entry) {
      const int32_t position = order ? (*order)[entry] : entry;
      rows[position] = row;
      columns[position] = matrix->columns[entry];
    }
  }
  result.targets = DenseOf(row_ids.IdsOf(rows));
  result.sources = DenseOf(column_ids.IdsOf(columns));
  if (graph.nodes.bipartite()) std::swap(result.sources, result.targets);
  return absl::OkStatus();
}

absl::StatusOr<Dense> Score(Call& call, const backend::Graph& matrix, const SddmmRequest& request) {
  backend::Device& device = matrix.device();
  TG_ASSIGN_OR_RETURN(const at::Tensor x, OnDevice(call, request.x, device));
  TG_ASSIGN_OR_RETURN(const at::Tensor y, OnDevice(call, request.y, device));
  TG_ASSIGN_OR_RETURN(
      base::Reservation room,
      device.memory().Reserve(backend::EdgeScorer::WorkBytes(matrix, x), "the request"));
  std::optional<backend::EdgeScorer> scorer;
  TG_RETURN_IF_ERROR(call.Transfer(device, [&] {
    TG_RETURN_IF_ERROR(matrix.Prepare());  // for the order of its rows
    scorer.emplace(matrix, x, y.defined() ? y : x);
    return absl::OkStatus();
  }));
  return Compute(call, device, std::move(room), [&] { return scorer->Score(); });
}

}  // namespace

absl::Status Sddmm(Engine& engine, const CallPtr& call, SddmmRequest request,
                   Reply<SddmmResult> reply) {
  call->trace.operation = "sddmm";
  TG_ASSIGN_OR_RETURN(const store::GraphHandle graph, FindGraph(engine, *call, request.graph));
  TG_RETURN_IF_ERROR(Check(request, *graph));
  const backend::Device& device = graph->device();
  const int64_t entries = graph->matrix->entries();
  const double row_bytes = request.x.tensor.size(1) * request.x.tensor.element_size();
  const absl::Duration time = KernelTime(device, row_bytes * entries) +
                              TransferTime(device, request.x.bytes() + request.y.bytes()) +
                              PrepareTime(*graph->matrix) +
                              HostPassTime(entries);  // the first call lays the edges out
  return engine.LaneFor(device, time)
      .Submit(call,
              [&engine, call, graph, request = std::move(request),
               reply = std::move(reply)]() mutable -> absl::Status {
                SddmmResult result;
                TG_ASSIGN_OR_RETURN(result.scores, Score(*call, *graph->matrix, request));
                if (request.with_edges)
                  TG_RETURN_IF_ERROR(ListEdges(engine, *call, *graph, result));
                return reply(std::move(result));
              });
}

}  // namespace tilegraph::engine
