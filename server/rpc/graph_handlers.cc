// Loading, changing, describing and exporting graphs.

#include "common/status.h"
#include "server/engine/graph_contents.h"
#include "server/engine/loads.h"
#include "server/engine/operands.h"
#include "server/rpc/handlers.h"
#include "server/rpc/messages.h"
#include "server/store/store.h"

namespace tilegraph::rpc {
namespace {

absl::StatusOr<store::Rows> ReadRows(v1::Rows rows) {
  using enum store::Rows;
  return ReadEnum<store::Rows>("meaning of rows", rows,
                               {{v1::ROWS_UNSPECIFIED, kUnstated},
                                {v1::ROWS_TARGETS, kTargets},
                                {v1::ROWS_SOURCES, kSources}});
}

absl::StatusOr<store::GraphSource> ReadSource(Exchange& exchange,
                                              const v1::LoadGraphRequest& request) {
  const v1::Matrix& matrix = request.matrix();
  store::GraphSource source{.rows = matrix.rows(),
                            .cols = matrix.cols(),
                            .undirected = request.undirected(),
                            .bipartite = request.bipartite(),
                            .device = request.device()};
  TG_ASSIGN_OR_RETURN(source.orientation, ReadRows(request.rows()));
  if (matrix.has_row_offsets()) {
    TG_ASSIGN_OR_RETURN(source.row_offsets,
                        ReadNumbers(exchange, "row_offsets", matrix.row_offsets()));
  } else {
    TG_ASSIGN_OR_RETURN(source.row_indices,
                        ReadNumbers(exchange, "row_indices", matrix.row_indices()));
  }
  TG_ASSIGN_OR_RETURN(source.columns,
                      ReadNumbers(exchange, "column_indices", matrix.column_indices()));
  TG_ASSIGN_OR_RETURN(source.values, ReadNumbers(exchange, "values", matrix.values()));
  TG_ASSIGN_OR_RETURN(source.features, ReadNumbers(exchange, "features", request.features()));

  const bool has_ids = request.nodes().has_ids(), has_item_ids = request.nodes().has_item_ids();
  TG_ASSIGN_OR_RETURN(engine::NodeList nodes,
                      ReadNodes(exchange, request.nodes(), exchange.engine().limits().nodes));
  if (has_ids) source.ids = std::move(nodes.ids);
  if (has_item_ids) source.item_ids = std::move(nodes.item_ids);
  return source;
}

absl::StatusOr<store::Update> ReadUpdate(Exchange& exchange,
                                         const v1::UpdateGraphRequest& request) {
  const base::Limit& limit = exchange.engine().limits().update_items;
  store::Update update{.undirected = request.undirected()};
  TG_ASSIGN_OR_RETURN(update.add_nodes, ReadNodeFeatures(exchange, request.add_nodes()));
  TG_ASSIGN_OR_RETURN(update.remove_edges, ReadEnds(exchange, request.remove_edges(), limit));
  TG_ASSIGN_OR_RETURN(update.add_edges, ReadEdges(exchange, request.add_edges(), limit));
  TG_ASSIGN_OR_RETURN(update.set_features, ReadNodeFeatures(exchange, request.set_features()));
  return update;
}

void WriteDegrees(const engine::RowLengths& lengths, v1::Degrees& degrees) {
  degrees.set_min(lengths.min);
  degrees.set_median(lengths.median);
  degrees.set_mean(lengths.mean);
  degrees.set_p99(lengths.p99);
  degrees.set_max(lengths.max);
  degrees.set_empty_rows(lengths.empty_rows);
}

void WriteKernelChoices(const backend::Graph& matrix, v1::DescribeGraphResponse& response) {
  for (const at::ScalarType type : matrix.complex()
                                       ? std::vector{at::kComplexFloat, at::kComplexDouble}
                                       : std::vector{at::kFloat, at::kHalf}) {
    for (const int32_t width : {16, 128}) {
      v1::KernelChoice& choice = *response.add_kernels();
      choice.set_type(TypeMessage(type));
      choice.set_width(width);
      choice.set_kernel(matrix.base()->KernelFor(type, width));
    }
  }
}

absl::Status WriteMatrix(Exchange& exchange, const backend::Graph& matrix, v1::Matrix& message) {
  const engine::CsrArrays csr = engine::ExportMatrix(matrix);
  message.set_rows(matrix.rows());
  message.set_cols(matrix.cols());
  TG_RETURN_IF_ERROR(exchange.Write(csr.row_offsets, *message.mutable_row_offsets()));
  TG_RETURN_IF_ERROR(exchange.Write(csr.columns, *message.mutable_column_indices()));
  if (!csr.values.defined()) return absl::OkStatus();
  return exchange.Write(csr.values, *message.mutable_values());
}

}  // namespace

absl::Status LoadGraph(Exchange& exchange, const v1::LoadGraphRequest& request,
                       v1::GraphInfo& info) {
  engine::Engine& engine = exchange.engine();
  TG_RETURN_IF_ERROR(engine::CheckGraphLoad(engine, request.name(), request.matrix().rows(),
                                            request.matrix().cols()));
  return exchange.ContinueOn(engine.load_lane(), [&]() -> absl::Status {
    TG_ASSIGN_OR_RETURN(store::GraphSource source, ReadSource(exchange, request));
    TG_ASSIGN_OR_RETURN(
        const store::GraphHandle graph,
        engine::LoadGraph(engine, *exchange.call(), request.name(), std::move(source)));
    info = GraphMessage(*graph);
    return absl::OkStatus();
  });
}

absl::Status UpdateGraph(Exchange& exchange, const v1::UpdateGraphRequest& request,
                         v1::GraphInfo& info) {
  return exchange.ContinueOn(exchange.engine().update_lane(), [&]() -> absl::Status {
    TG_ASSIGN_OR_RETURN(const store::Update update, ReadUpdate(exchange, request));
    TG_ASSIGN_OR_RETURN(
        const store::GraphHandle graph,
        exchange.engine().store().UpdateGraph(request.name(), update,
                                              {request.expected_version(), request.update_id()}));
    info = GraphMessage(*graph);
    return absl::OkStatus();
  });
}

absl::Status DropGraph(Exchange& exchange, const v1::DropGraphRequest& request,
                       v1::DropGraphResponse& /*response*/) {
  return exchange.ContinueOn(exchange.engine().update_lane(),
                             [&] { return exchange.engine().store().DropGraph(request.name()); });
}

absl::Status ListGraphs(Exchange& exchange, const v1::ListGraphsRequest& /*request*/,
                        v1::ListGraphsResponse& response) {
  for (const store::GraphHandle& graph : exchange.engine().store().ListGraphs()) {
    *response.add_graphs() = GraphMessage(*graph);
  }
  return absl::OkStatus();
}

absl::Status DescribeGraph(Exchange& exchange, const v1::DescribeGraphRequest& request,
                           v1::DescribeGraphResponse& response) {
  engine::Engine& engine = exchange.engine();
  TG_ASSIGN_OR_RETURN(const auto graph,
                      engine::FindGraph(engine, *exchange.call(), request.name()));
  const bool draws = request.picture_size() != 0;
  return exchange.ContinueOn(
      draws ? engine.load_lane() : engine.host_lane(), [&, graph, draws]() -> absl::Status {
        *response.mutable_graph() = GraphMessage(*graph);
        WriteDegrees(engine::SummarizeRows(*graph->matrix), *response.mutable_degrees());
        WriteKernelChoices(*graph->matrix, response);
        if (!draws) return absl::OkStatus();
        TG_ASSIGN_OR_RETURN(const auto pictures,
                            engine::DrawMatrix(*graph->matrix, request.picture_size()));
        TG_RETURN_IF_ERROR(exchange.Write(pictures.loaded, *response.mutable_picture()));
        if (!pictures.reordered.defined()) return absl::OkStatus();
        return exchange.Write(pictures.reordered, *response.mutable_reordered_picture());
      });
}

absl::Status ExportGraph(Exchange& exchange, const v1::ExportGraphRequest& request,
                         v1::ExportGraphResponse& response) {
  engine::Engine& engine = exchange.engine();
  TG_ASSIGN_OR_RETURN(const auto graph,
                      engine::FindGraph(engine, *exchange.call(), request.name()));
  engine::Lane& lane = request.with_matrix() ? engine.load_lane() : engine.host_lane();
  return exchange.ContinueOn(lane, [&, graph]() -> absl::Status {
    *response.mutable_graph() = GraphMessage(*graph);
    if (request.with_matrix()) {
      TG_RETURN_IF_ERROR(WriteMatrix(exchange, *graph->matrix, *response.mutable_matrix()));
    }
    for (const store::Side side : {store::Side::kNodes, store::Side::kItems}) {
      if (request.with_nodes() && graph->nodes.table(side).kind() != store::IdKind::kRowNumbers) {
        TG_RETURN_IF_ERROR(WriteIds(exchange, graph->nodes, side, *response.mutable_nodes()));
      }
    }
    if (!request.with_features() || graph->graph->feature_width() == 0) return absl::OkStatus();
    TG_ASSIGN_OR_RETURN(engine::Dense features, engine::ExportFeatures(*exchange.call(), *graph));
    return exchange.Write(std::move(features), *response.mutable_features());
  });
}

}  // namespace tilegraph::rpc
