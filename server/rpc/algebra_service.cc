#include "common/status.h"
#include "server/engine/eigs.h"
#include "server/engine/evaluate.h"
#include "server/engine/sddmm.h"
#include "server/engine/spgemm.h"
#include "server/rpc/messages.h"
#include "server/rpc/serve.h"
#include "server/rpc/services.h"
#include "tilegraph/v1/algebra.grpc.pb.h"

namespace tilegraph::rpc {
namespace {

absl::StatusOr<engine::Operator> ReadOperator(v1::Operator of) {
  using enum engine::Operator;
  return ReadEnum<engine::Operator>("operator", of,
                                    {{v1::OPERATOR_MATRIX, kMatrix},
                                     {v1::OPERATOR_NORMALIZED_ADJACENCY, kNormalizedAdjacency},
                                     {v1::OPERATOR_LAPLACIAN, kLaplacian},
                                     {v1::OPERATOR_NORMALIZED_LAPLACIAN, kNormalizedLaplacian}});
}

absl::StatusOr<engine::Metric> ReadMetric(v1::Metric metric) {
  using enum engine::Metric;
  return ReadEnum<engine::Metric>(
      "metric", metric, {{v1::METRIC_ACCURACY, kAccuracy}, {v1::METRIC_SMOOTH_L1, kSmoothL1}});
}

absl::Status Spgemm(Exchange& exchange, const v1::SpgemmRequest& request,
                    v1::SpgemmResponse& response) {
  engine::SpgemmRequest read{
      .name = request.name(),
      .a = request.a(),
      .b = request.b(),
      .transpose_a = request.transpose_a(),
      .transpose_b = request.transpose_b(),
      .selection = {.drop_diagonal = request.drop_diagonal(), .top_k = request.top_k()}};
  const auto reply = [&](const engine::SpgemmResult& result) {
    *response.mutable_graph() = GraphMessage(*result.graph);
    response.set_a_version(result.a_version);
    response.set_b_version(result.b_version);
    return absl::OkStatus();
  };
  return engine::Spgemm(exchange.engine(), exchange.call(), std::move(read), reply);
}

absl::Status Eigs(Exchange& exchange, const v1::EigsRequest& request, v1::EigsResponse& response) {
  engine::EigsRequest read{.graph = request.graph()};
  TG_ASSIGN_OR_RETURN(read.of, ReadOperator(request.of()));
  if (request.k() != 0) read.k = request.k();
  if (request.tolerance() != 0) read.tolerance = request.tolerance();
  if (request.max_iterations() != 0) read.max_products = request.max_iterations();
  const auto reply = [&](engine::EigsResult result) -> absl::Status {
    response.mutable_eigenvalues()->Assign(result.values.begin(), result.values.end());
    response.mutable_residuals()->Assign(result.residuals.begin(), result.residuals.end());
    response.set_iterations(result.products);
    if (!request.with_vectors()) return absl::OkStatus();
    TG_RETURN_IF_ERROR(exchange.Write(std::move(result.vectors), *response.mutable_vectors(),
                                      request.result().keep()));
    if (!request.result().with_nodes()) return absl::OkStatus();
    return WriteIds(exchange, result.graph->nodes, store::Side::kNodes, *response.mutable_nodes());
  };
  return engine::Eigs(exchange.engine(), exchange.call(), std::move(read), reply);
}

absl::Status Sddmm(Exchange& exchange, const v1::SddmmRequest& request,
                   v1::SddmmResponse& response) {
  engine::SddmmRequest read{.graph = request.graph(), .with_edges = request.with_edges()};
  TG_ASSIGN_OR_RETURN(read.x, exchange.Read("x", request.x()));
  TG_ASSIGN_OR_RETURN(read.y, exchange.Read("y", request.y()));
  const auto reply = [&](engine::SddmmResult result) -> absl::Status {
    TG_RETURN_IF_ERROR(
        exchange.Write(std::move(result.scores), *response.mutable_scores(), request.keep()));
    if (!request.with_edges()) return absl::OkStatus();
    v1::Edges& edges = *response.mutable_edges();
    TG_RETURN_IF_ERROR(exchange.Write(std::move(result.sources), *edges.mutable_sources()));
    return exchange.Write(std::move(result.targets), *edges.mutable_targets());
  };
  return engine::Sddmm(exchange.engine(), exchange.call(), std::move(read), reply);
}

absl::Status Evaluate(Exchange& exchange, const v1::EvaluateRequest& request,
                      v1::EvaluateResponse& response) {
  const auto reply = [&](engine::Evaluation evaluation) {
    response.set_value(evaluation.value);
    response.set_count(evaluation.count);
    return absl::OkStatus();
  };
  return exchange.Continue(
      IsLong(request.nodes()) || IsLong(request.forward()), [&, reply]() -> absl::Status {
        engine::Engine& engine = exchange.engine();
        engine::EvaluateRequest read;
        if (request.has_sigma()) read.sigma = request.sigma();
        TG_ASSIGN_OR_RETURN(read.metric, ReadMetric(request.metric()));
        TG_ASSIGN_OR_RETURN(read.forward, ReadForward(exchange, request.forward()));
        TG_ASSIGN_OR_RETURN(read.targets, exchange.Read("targets", request.targets()));
        if (request.has_nodes()) {
          TG_ASSIGN_OR_RETURN(read.nodes,
                              ReadNodes(exchange, request.nodes(), engine.limits().query_nodes));
        }
        return engine::Evaluate(engine, exchange.call(), std::move(read), reply);
      });
}

class AlgebraService final : public v1::Algebra::CallbackService {
 public:
  explicit AlgebraService(engine::Engine& engine) : engine_(engine) {}

  TG_SERVE(Spgemm, v1::SpgemmRequest, v1::SpgemmResponse)
  TG_SERVE(Eigs, v1::EigsRequest, v1::EigsResponse)
  TG_SERVE(Sddmm, v1::SddmmRequest, v1::SddmmResponse)
  TG_SERVE(Evaluate, v1::EvaluateRequest, v1::EvaluateResponse)

 private:
  engine::Engine& engine_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeAlgebraService(engine::Engine& engine) {
  return std::make_shared<AlgebraService>(engine);
}

}  // namespace tilegraph::rpc
