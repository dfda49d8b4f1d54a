// The calls that compute with resident graphs and models.

#include <utility>

#include "client/client.h"
#include "client/exchange.h"
#include "common/status.h"
#include "inference/open_inference.pb.h"

namespace tilegraph::client {
namespace {

using formats::Array;

void PutDelivery(Delivery delivery, v1::ResultOptions* slot) {
  slot->set_keep(delivery.keep);
  slot->set_with_nodes(delivery.with_nodes);
}

void PutForward(Exchange& exchange, const Forward& forward, v1::Forward* slot) {
  slot->set_model(forward.model);
  slot->set_graph(forward.graph);
  slot->set_precision(forward.precision);
  slot->set_bypass_cache(forward.bypass_cache);
  slot->set_route(forward.route);
  if (forward.features) exchange.Put(*forward.features, forward.graph, slot->mutable_features());
  if (forward.extra_nodes) exchange.Put(*forward.extra_nodes, slot->mutable_extra_nodes());
  if (forward.extra_edges) exchange.Put(*forward.extra_edges, slot->mutable_extra_edges());
}

// `values` is a field of `reply`.
template <typename Reply>
absl::StatusOr<Result> TakeResult(Exchange& exchange, const Reply& reply, const v1::Tensor& values,
                                  bool keep = false) {
  Result result = {.trace = reply.trace()};
  if (keep) {
    result.kept = exchange.Keep(values);
  } else {
    TG_ASSIGN_OR_RETURN(result.values, exchange.TakeArray(values));
  }
  if constexpr (requires { reply.has_nodes(); }) {
    if (reply.has_nodes()) {
      TG_ASSIGN_OR_RETURN(result.nodes, exchange.TakeNodes(reply.nodes()));
    }
  }
  return result;
}

}  // namespace

absl::StatusOr<Result> Client::Spmm(const std::string& graph, const Operand& x,
                                    const SpmmOptions& options) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<Result> {
    v1::SpmmRequest request;
    request.set_graph(graph);
    request.set_reduce(options.reduce);
    request.set_transpose(options.transpose);
    PutDelivery(options.delivery, request.mutable_result());
    exchange.Put(x, graph, request.mutable_x());
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::SpmmResponse>(request));
    return TakeResult(exchange, reply, reply.y(), options.delivery.keep);
  });
}

absl::StatusOr<Result> Client::Infer(const Forward& forward, const Nodes& nodes,
                                     Delivery delivery) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<Result> {
    v1::InferRequest request;
    PutForward(exchange, forward, request.mutable_forward());
    PutDelivery(delivery, request.mutable_result());
    if (nodes.given()) exchange.Put(nodes, request.mutable_nodes());
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::InferResponse>(request));
    return TakeResult(exchange, reply, reply.output(), delivery.keep);
  });
}

absl::StatusOr<Result> Client::InferSmallGraphs(const Forward& forward,
                                                const SmallGraphs& graphs) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<Result> {
    v1::InferRequest request;
    PutForward(exchange, forward, request.mutable_forward());
    v1::SmallGraphs& slot = *request.mutable_small_graphs();
    exchange.Put(graphs.features, slot.mutable_features());
    exchange.Put(graphs.edges, slot.mutable_edges());
    if (graphs.batch) exchange.Put(*graphs.batch, slot.mutable_batch());
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::InferResponse>(request));
    return TakeResult(exchange, reply, reply.output());
  });
}

absl::StatusOr<Result> Client::ScoreLinks(const Forward& forward, const Edges& pairs) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<Result> {
    v1::ScoreLinksRequest request;
    PutForward(exchange, forward, request.mutable_forward());
    exchange.Put(pairs, request.mutable_pairs());
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::ScoreLinksResponse>(request));
    return TakeResult(exchange, reply, reply.scores());
  });
}

absl::StatusOr<Recommendations> Client::Recommend(const Forward& forward,
                                                  const formats::NodeIds& nodes, int k,
                                                  bool include_neighbors) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<Recommendations> {
    v1::RecommendRequest request;
    request.set_k(k);
    request.set_include_neighbors(include_neighbors);
    PutForward(exchange, forward, request.mutable_forward());
    exchange.Put(nodes, request.mutable_nodes());
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::RecommendResponse>(request));

    Recommendations lists = {.trace = reply.trace()};
    TG_ASSIGN_OR_RETURN(const Array counts, exchange.TakeArray(reply.counts()));
    TG_ASSIGN_OR_RETURN(lists.counts, formats::ToVector<int64_t>(counts));
    TG_ASSIGN_OR_RETURN(lists.ids, exchange.TakeIds(reply.ids()));
    TG_ASSIGN_OR_RETURN(const Array scores, exchange.TakeArray(reply.scores()));
    TG_ASSIGN_OR_RETURN(lists.scores, formats::ToVector<float>(scores));
    return lists;
  });
}

absl::StatusOr<v1::SpgemmResponse> Client::Spgemm(const v1::SpgemmRequest& request) const {
  return Exchange::Call<v1::SpgemmResponse>(*replicas_, request);
}

absl::StatusOr<Eigenpairs> Client::Eigs(const v1::EigsRequest& request) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<Eigenpairs> {
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::EigsResponse>(request));
    Eigenpairs pairs = {.eigenvalues = {reply.eigenvalues().begin(), reply.eigenvalues().end()},
                        .residuals = {reply.residuals().begin(), reply.residuals().end()},
                        .iterations = reply.iterations(),
                        .vectors = {.trace = reply.trace()}};
    if (reply.has_vectors()) {
      TG_ASSIGN_OR_RETURN(pairs.vectors,
                          TakeResult(exchange, reply, reply.vectors(), request.result().keep()));
    }
    return pairs;
  });
}

absl::StatusOr<EdgeScores> Client::Sddmm(const std::string& graph, const Operand& x,
                                         const std::optional<Operand>& y,
                                         SddmmOptions options) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<EdgeScores> {
    v1::SddmmRequest request;
    request.set_graph(graph);
    request.set_with_edges(options.with_edges);
    request.set_keep(options.keep);
    exchange.Put(x, graph, request.mutable_x());
    if (y) exchange.Put(*y, graph, request.mutable_y());
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::SddmmResponse>(request));

    EdgeScores scored;
    TG_ASSIGN_OR_RETURN(scored.scores, TakeResult(exchange, reply, reply.scores(), options.keep));
    if (reply.has_edges()) {
      Edges& edges = scored.edges.emplace();
      TG_ASSIGN_OR_RETURN(edges.sources, exchange.TakeIds(reply.edges().sources()));
      TG_ASSIGN_OR_RETURN(edges.targets, exchange.TakeIds(reply.edges().targets()));
    }
    return scored;
  });
}

absl::StatusOr<v1::EvaluateResponse> Client::Evaluate(const Forward& forward, const Nodes& nodes,
                                                      const Array& targets, v1::Metric metric,
                                                      double sigma) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) {
    v1::EvaluateRequest request;
    request.set_metric(metric);
    request.set_sigma(sigma);
    PutForward(exchange, forward, request.mutable_forward());
    if (nodes.given()) exchange.Put(nodes, request.mutable_nodes());
    exchange.Put(targets, forward.graph, request.mutable_targets());
    return exchange.Send<v1::EvaluateResponse>(request);
  });
}

absl::StatusOr<inference::ModelInferResponse> Client::ModelInfer(
    const inference::ModelInferRequest& request) const {
  return Exchange::Call<inference::ModelInferResponse>(*replicas_, request);
}

}  // namespace tilegraph::client
