// SpMM, and the calls that run a model.

#include "common/status.h"
#include "server/engine/infer.h"
#include "server/engine/links.h"
#include "server/engine/small_graphs.h"
#include "server/engine/spmm.h"
#include "server/rpc/handlers.h"
#include "server/rpc/messages.h"

namespace tilegraph::rpc {
namespace {

absl::StatusOr<kernels::Reduce> ReadReduce(v1::Reduce reduce) {
  using enum kernels::Reduce;
  return ReadEnum<kernels::Reduce>("reduction", reduce,
                                   {{v1::REDUCE_SUM, kSum},
                                    {v1::REDUCE_MEAN, kMean},
                                    {v1::REDUCE_MAX, kMax},
                                    {v1::REDUCE_MIN, kMin}});
}

absl::Status InferOnSmallGraphs(Exchange& exchange, const v1::InferRequest& request,
                                v1::InferResponse& response) {
  const v1::Forward& forward = request.forward();
  if (!forward.graph().empty() || forward.has_features() || forward.has_extra_nodes() ||
      forward.has_extra_edges() || request.has_nodes()) {
    return Invalid("a request that brings its own graphs names no graph, nodes or other features");
  }
  const v1::SmallGraphs& graphs = request.small_graphs();
  const v1::Edges& edges = graphs.edges();
  engine::SmallGraphsRequest read{.model = forward.model()};
  TG_ASSIGN_OR_RETURN(read.precision, ReadPrecision(forward.precision()));
  TG_ASSIGN_OR_RETURN(read.features, exchange.Read("features", graphs.features()));
  TG_ASSIGN_OR_RETURN(read.sources, exchange.Read("sources", edges.sources()));
  TG_ASSIGN_OR_RETURN(read.targets, exchange.Read("targets", edges.targets()));
  TG_ASSIGN_OR_RETURN(read.weights, exchange.Read("weights", edges.weights()));
  TG_ASSIGN_OR_RETURN(read.batch, exchange.Read("batch", graphs.batch()));
  return engine::InferSmallGraphs(
      exchange.engine(), exchange.call(), std::move(read), [&](engine::Dense output) {
        return exchange.Write(std::move(output), *response.mutable_output(),
                              request.result().keep());
      });
}

absl::Status InferOnResidentGraph(Exchange& exchange, const v1::InferRequest& request,
                                  v1::InferResponse& response) {
  TG_ASSIGN_OR_RETURN(auto forward, ReadForward(exchange, request.forward()));
  std::optional<engine::NodeList> nodes;
  if (request.has_nodes()) {
    TG_ASSIGN_OR_RETURN(
        nodes, ReadNodes(exchange, request.nodes(), exchange.engine().limits().query_nodes));
  }
  const auto reply = [&](engine::InferResult result) -> absl::Status {
    TG_RETURN_IF_ERROR(exchange.Write(std::move(result.output), *response.mutable_output(),
                                      request.result().keep()));
    if (!request.result().with_nodes() || !result.graph) return absl::OkStatus();
    const store::Nodes& all = result.graph->nodes;
    TG_RETURN_IF_ERROR(WriteIds(exchange, all, store::Side::kNodes, *response.mutable_nodes()));
    if (!all.bipartite()) return absl::OkStatus();
    return WriteIds(exchange, all, store::Side::kItems, *response.mutable_nodes());
  };
  return engine::Infer(exchange.engine(), exchange.call(), std::move(forward), nodes, reply);
}

}  // namespace

absl::Status Spmm(Exchange& exchange, const v1::SpmmRequest& request, v1::SpmmResponse& response) {
  engine::SpmmRequest read{.graph = request.graph(), .transpose = request.transpose()};
  TG_ASSIGN_OR_RETURN(read.reduce, ReadReduce(request.reduce()));
  TG_ASSIGN_OR_RETURN(read.x, exchange.Read("x", request.x()));
  const auto reply = [&](engine::SpmmResult result) -> absl::Status {
    TG_RETURN_IF_ERROR(
        exchange.Write(std::move(result.y), *response.mutable_y(), request.result().keep()));
    if (!request.result().with_nodes()) return absl::OkStatus();
    const store::Nodes& nodes = result.graph->nodes;
    if (request.transpose() && nodes.bipartite()) {
      return WriteIds(exchange, nodes, store::Side::kItems, *response.mutable_nodes());
    }
    // The columns of any other rectangular matrix have only their numbers.
    const bool numbered = request.transpose() && result.graph->matrix->cols() != nodes.size();
    return WriteIds(exchange,
                    numbered ? store::Nodes(store::IdTable(result.graph->matrix->cols())) : nodes,
                    store::Side::kNodes, *response.mutable_nodes());
  };
  return engine::Spmm(exchange.engine(), exchange.call(), std::move(read), reply);
}

absl::Status Infer(Exchange& exchange, const v1::InferRequest& request,
                   v1::InferResponse& response) {
  if (request.has_small_graphs()) return InferOnSmallGraphs(exchange, request, response);
  return exchange.Continue(IsLong(request.nodes()) || IsLong(request.forward()),
                           [&] { return InferOnResidentGraph(exchange, request, response); });
}

absl::Status ScoreLinks(Exchange& exchange, const v1::ScoreLinksRequest& request,
                        v1::ScoreLinksResponse& response) {
  return exchange.Continue(
      IsLong(request.pairs()) || IsLong(request.forward()), [&]() -> absl::Status {
        engine::Engine& engine = exchange.engine();
        TG_ASSIGN_OR_RETURN(auto forward, ReadForward(exchange, request.forward()));
        TG_ASSIGN_OR_RETURN(const store::Edges pairs,
                            ReadEnds(exchange, request.pairs(), engine.limits().query_nodes));
        return engine::ScoreLinks(engine, exchange.call(), std::move(forward), pairs.sources,
                                  pairs.targets, [&](engine::Dense scores) {
                                    return exchange.Write(std::move(scores),
                                                          *response.mutable_scores());
                                  });
      });
}

absl::Status Recommend(Exchange& exchange, const v1::RecommendRequest& request,
                       v1::RecommendResponse& response) {
  const auto reply = [&](const engine::Recommendations& best) -> absl::Status {
    TG_RETURN_IF_ERROR(exchange.Write(engine::DenseOf(best.counts), *response.mutable_counts()));
    TG_RETURN_IF_ERROR(exchange.Write(engine::DenseOf(best.ids), *response.mutable_ids()));
    return exchange.Write(engine::DenseOf(best.scores), *response.mutable_scores());
  };
  return exchange.Continue(
      IsLong(request.nodes()) || IsLong(request.forward()), [&, reply]() -> absl::Status {
        engine::Engine& engine = exchange.engine();
        engine::RecommendRequest read{.include_neighbors = request.include_neighbors()};
        if (request.k() != 0) read.k = request.k();
        TG_ASSIGN_OR_RETURN(read.forward, ReadForward(exchange, request.forward()));
        TG_ASSIGN_OR_RETURN(
            read.nodes, ReadIds(exchange, "nodes", request.nodes(), engine.limits().query_nodes));
        return engine::Recommend(engine, exchange.call(), std::move(read), reply);
      });
}

}  // namespace tilegraph::rpc
