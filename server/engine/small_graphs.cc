#include "server/engine/small_graphs.h"

#include <algorithm>

#include "common/status.h"
#include "server/backend/operands.h"
#include "server/engine/cost.h"
#include "server/engine/forward.h"
#include "server/engine/operands.h"
#include "server/model/scope.h"
#include "server/store/host_data.h"

namespace tilegraph::engine {
namespace {

// A request's graphs, checked.
struct Batch {
  kernels::Csr matrix;
  std::vector<int32_t> sizes;  // empty for one graph
};

std::span<const int64_t> ElementsOf(const at::Tensor& list) {
  return {backend::DataOf<int64_t>(list), static_cast<size_t>(list.numel())};
}

// A list of integers in [0, bound), as int64 on the host. An absent one is empty.
absl::StatusOr<at::Tensor> Indices(Engine& engine, Call& call, std::string_view what,
                                   const Dense& list, int64_t bound) {
  if (!list.defined()) return backend::HostTensor(std::vector<int64_t>());
  const at::ScalarType type = list.tensor.scalar_type();
  if (list.tensor.dim() != 1 || (type != at::kInt && type != at::kLong)) {
    return Invalid("the ", what, " must be a list of int32 or int64, not ", list.Describe());
  }
  TG_ASSIGN_OR_RETURN(const Dense host, OnHost(engine, call, list));
  at::Tensor wide = host.tensor.to(at::kLong);
  const std::span indices = ElementsOf(wide);
  const auto bad = std::ranges::find_if(indices, [&](int64_t i) { return i < 0 || i >= bound; });
  if (bad != indices.end()) {
    return Invalid("item ", bad - indices.begin(), " of the ", what, " is ", *bad,
                   ", which is not in [0, ", bound, ")");
  }
  return wide;
}

absl::StatusOr<kernels::Values> Weights(Engine& engine, Call& call, const Dense& weights) {
  if (!weights.defined()) return kernels::Values();
  if (weights.texts || weights.tensor.dim() != 1 || weights.tensor.is_complex()) {
    return Invalid("the weights must be a list of real numbers, not ", weights.Describe());
  }
  TG_ASSIGN_OR_RETURN(const Dense host, OnHost(engine, call, weights));
  return store::ToValues(host.tensor.to(at::kFloat));
}

absl::StatusOr<std::vector<int32_t>> GraphSizes(std::span<const int64_t> graph_of,
                                                std::span<const int64_t> sources,
                                                std::span<const int64_t> targets) {
  if (const auto fall = std::ranges::is_sorted_until(graph_of); fall != graph_of.end()) {
    return Invalid("the batch must list each graph's nodes together and in order, but node ",
                   fall - graph_of.begin(), " is in graph ", *fall, " after graph ", fall[-1]);
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    if (graph_of[sources[i]] != graph_of[targets[i]]) {
      return Invalid("edge ", i, " leads from graph ", graph_of[sources[i]], " to graph ",
                     graph_of[targets[i]], "; an edge's ends are rows of the joined features");
    }
  }
  std::vector<int32_t> sizes(graph_of.empty() ? 0 : graph_of.back() + 1);
  for (const int64_t graph : graph_of) ++sizes[graph];
  return sizes;
}

absl::StatusOr<Batch> Assemble(Engine& engine, Call& call, const SmallGraphsRequest& request) {
  const int64_t nodes = request.features.tensor.size(0);
  TG_RETURN_IF_ERROR(call.Reserve(
      engine.host_memory(), 64 * nodes + 40 * request.sources.elements(), "the batch of graphs"));
  TG_ASSIGN_OR_RETURN(const auto sources, Indices(engine, call, "sources", request.sources, nodes));
  TG_ASSIGN_OR_RETURN(const auto targets, Indices(engine, call, "targets", request.targets, nodes));
  TG_ASSIGN_OR_RETURN(kernels::Values weights, Weights(engine, call, request.weights));
  TG_ASSIGN_OR_RETURN(kernels::Csr matrix, kernels::CsrFromCoordinates<int64_t>(
                                               nodes, nodes, ElementsOf(targets),
                                               ElementsOf(sources), std::move(weights)));
  Batch batch{std::move(matrix)};
  if (request.batch.defined()) {
    TG_ASSIGN_OR_RETURN(const auto graph_of, Indices(engine, call, "batch", request.batch,
                                                     engine.limits().query_nodes.value));
    TG_ASSIGN_OR_RETURN(batch.sizes,
                        GraphSizes(ElementsOf(graph_of), ElementsOf(sources), ElementsOf(targets)));
  }
  return batch;
}

absl::StatusOr<Dense> Run(Engine& engine, Call& call, backend::Device& device,
                          const store::ModelVersion& version, const SmallGraphsRequest& request) {
  TG_ASSIGN_OR_RETURN(Batch batch, Assemble(engine, call, request));
  TG_RETURN_IF_ERROR(version.ReserveOn(device));
  TG_ASSIGN_OR_RETURN(const at::Tensor features, OnDevice(call, request.features, device));
  const model::Model& model = *version.model;
  const int64_t rows = std::max<int64_t>(batch.matrix.rows, std::ssize(batch.sizes));
  const int64_t bytes = model.WorkBytes(rows, batch.matrix.entries(), request.precision);
  std::shared_ptr<const backend::Graph> graph;
  TG_RETURN_IF_ERROR(call.Transfer(device, [&]() -> absl::Status {
    TG_ASSIGN_OR_RETURN(const auto matrix, model::TransientMatrix(device, std::move(batch.matrix)));
    graph = backend::Graph::Create(matrix, features);
    return matrix->Prepare();
  }));
  return Compute(call, device, bytes, [&] {
    return model.Forward(*graph, {.type = request.precision, .graph_sizes = batch.sizes});
  });
}

absl::Status CheckSizes(const SmallGraphsRequest& request, const base::Limits& limits) {
  const int64_t nodes = request.features.tensor.size(0), edges = request.sources.elements();
  TG_RETURN_IF_ERROR(limits.nodes.Check(nodes));
  TG_RETURN_IF_ERROR(limits.entries.Check(edges));
  if (request.targets.elements() != edges) {
    return Invalid("there are ", edges, " sources but ", request.targets.elements(), " targets");
  }
  if (request.weights.defined() && request.weights.elements() != edges) {
    return Invalid("there are ", edges, " edges but ", request.weights.elements(), " weights");
  }
  if (request.batch.defined() && request.batch.elements() != nodes) {
    return Invalid("the features are of ", nodes, " nodes, but the batch is of ",
                   request.batch.elements());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InferSmallGraphs(Engine& engine, const CallPtr& call, SmallGraphsRequest request,
                              Reply<Dense> reply) {
  call->trace.operation = "small_graphs";
  TG_ASSIGN_OR_RETURN(const store::ModelHandle model, FindModel(engine, *call, request.model));
  if (!request.features.defined()) return Invalid("graphs in a request need features");
  TG_RETURN_IF_ERROR(CheckFeatures(*model, request.features));
  TG_RETURN_IF_ERROR(CheckSizes(request, engine.limits()));

  backend::Device& device = **std::ranges::max_element(
      engine.devices(), {}, [](const auto& one) { return one->memory().available(); });
  const int64_t nodes = request.features.tensor.size(0), edges = request.sources.elements();
  const absl::Duration time = ForwardTime(device, model->model->summary(), nodes, edges) +
                              TransferTime(device, request.features.bytes()) +
                              HostPassTime(8 * edges);
  return engine.LaneFor(device, time)
      .Submit(call,
              [&engine, &device, call, model, request = std::move(request),
               reply = std::move(reply)]() mutable -> absl::Status {
                TG_ASSIGN_OR_RETURN(Dense output, Run(engine, *call, device, *model, request));
                return reply(std::move(output));
              });
}

}  // namespace tilegraph::engine
