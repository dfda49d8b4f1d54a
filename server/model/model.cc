#include "server/model/model.h"

#include <ATen/ops/from_blob.h>

#include <map>
#include <numeric>

#include "absl/synchronization/mutex.h"
#include "server/model/call.h"

namespace tilegraph::model {
namespace {

// A file that counts from 1 leaves an empty node 0, and a bipartite one two of them.
std::string_view FirstIdAdvice(int64_t surplus_nodes) {
  return surplus_nodes == 1 || surplus_nodes == 2
             ? "; if the graph's file counts from 1, load it with --first-id 1"
             : "";
}

}  // namespace

struct Model::State {
  using Placement = std::pair<const backend::Device*, kernels::DType>;

  absl::StatusOr<const Weights*> WeightsOn(backend::Device& device, kernels::DType type);
  absl::StatusOr<at::Tensor> Run(Scope& scope, const ForwardOptions& options);

  Program program;
  absl::Mutex mutex;
  std::map<const backend::Device*, std::vector<at::Tensor>> exact_weights ABSL_GUARDED_BY(mutex);
  std::map<Placement, Weights> placed_weights ABSL_GUARDED_BY(mutex);
};

absl::StatusOr<const Weights*> Model::State::WeightsOn(backend::Device& device,
                                                       kernels::DType type) {
  const absl::MutexLock lock(mutex);
  if (const auto found = placed_weights.find({&device, type}); found != placed_weights.end()) {
    return &found->second;
  }
  Weights weights{.exact = exact_weights[&device]};
  if (type != kernels::DType::kFloat32) {
    const int64_t bytes = program.summary.weight_bytes / sizeof(float) * kernels::SizeOf(type);
    TG_ASSIGN_OR_RETURN(weights.room, device.memory().Reserve(bytes, "the model in 16 bits"));
  }
  // A run of its own, so that the copies are complete before another stream reads them.
  TG_RETURN_IF_ERROR(device.Run([&]() -> absl::Status {
    for (const formats::Array& array : std::span(program.weights).subspan(weights.exact.size())) {
      void* data = const_cast<char*>(array.data.data());
      weights.exact.push_back(device.ToDevice(at::from_blob(data, array.shape, at::kFloat)));
    }
    for (const at::Tensor& exact : weights.exact) {
      weights.typed.push_back(exact.to(backend::TorchType(type)));
    }
    for (const int id : program.linear_weights) {
      TG_ASSIGN_OR_RETURN(auto map, backend::LinearMap::Prepare(device, weights.exact[id], type));
      weights.linear_maps.emplace(id, std::move(map));
    }
    return absl::OkStatus();
  }));
  exact_weights[&device] = weights.exact;
  return &(placed_weights[{&device, type}] = std::move(weights));
}

absl::StatusOr<at::Tensor> Model::State::Run(Scope& scope, const ForwardOptions& options) {
  const int32_t nodes = scope.graph().rows();
  TG_ASSIGN_OR_RETURN(const Weights* weights, WeightsOn(scope.graph().device(), options.type));
  Pass pass{
      .scope = scope,
      .type = backend::TorchType(options.type),
      .weights = *weights,
      .graph_sizes = options.graph_sizes.empty() ? std::span(&nodes, 1) : options.graph_sizes};

  std::vector<at::Tensor> results;
  results.reserve(program.steps.size());
  for (const Step& step : program.steps) {
    std::vector<at::Tensor> inputs;
    for (const Input& input : step.inputs) {
      at::Tensor value = input.last_use ? std::move(results[input.step]) : results[input.step];
      if (!program.steps[input.step].per_graph) {
        value = FirstRows(std::move(value), scope.Rows(step.hops + (input.message ? 1 : 0)));
      }
      inputs.push_back(std::move(value));
    }
    Call call(pass, step.hops, std::move(inputs));
    absl::StatusOr<at::Tensor> result = step.compute(call);
    if (!result.ok()) return Within(step.place, result.status());
    results.push_back(*std::move(result));
  }
  // The result must not borrow the memory of the features or of a weight.
  const bool own = results.back().use_count() == 1 && results.back().storage().use_count() == 1;
  return own ? results.back().contiguous() : results.back().clone(at::MemoryFormat::Contiguous);
}

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::~Model() = default;

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(std::string_view description,
                                                         std::string_view weights,
                                                         const Limits& limits) {
  auto state = std::make_unique<State>();
  TG_ASSIGN_OR_RETURN(state->program, ParseProgram(description, weights, limits));
  return std::shared_ptr<const Model>(new Model(std::move(state)));
}

const Summary& Model::summary() const { return state_->program.summary; }

absl::Status Model::Check(const backend::Graph& graph, const ForwardOptions& options) const {
  const Summary& model = summary();
  if (options.type > kernels::DType::kFloat32) {
    return Invalid("a model runs in float32, float16 or bfloat16, not ",
                   kernels::NameOf(options.type));
  }
  if (graph.rows() != graph.cols()) {
    return Invalid("a model needs a square matrix, and this one is ", graph.rows(), " x ",
                   graph.cols(), "; load a user-item graph as bipartite");
  }
  if (graph.complex()) {
    return Invalid("a model needs real edge weights, and this graph's are complex");
  }
  if (model.nodes != 0 && model.nodes != graph.rows()) {
    return Invalid("the model has embeddings for ", model.nodes, " nodes, but the graph has ",
                   graph.rows(), FirstIdAdvice(graph.rows() - model.nodes));
  }
  if (const auto sizes = options.graph_sizes; !sizes.empty()) {
    const int64_t total = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
    if (std::ranges::min(sizes) < 0)
      return Invalid("a graph has ", std::ranges::min(sizes), " nodes");
    if (total != graph.rows()) {
      return Invalid("the graphs' sizes add up to ", total, ", but there are ", graph.rows(),
                     " nodes");
    }
  }

  const at::Tensor& given = options.features;
  if (model.input_width == 0) return absl::OkStatus();
  if (!given.defined() && graph.feature_width() == 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("the model takes ", model.input_width, " features per node, and the graph ",
                     "has none; load it with features, or send them with the request"));
  }
  const std::array<int64_t, 2> own = {graph.rows(), graph.feature_width()};
  const at::IntArrayRef shape = given.defined() ? given.sizes() : at::IntArrayRef(own);
  if (shape != at::IntArrayRef{graph.rows(), model.input_width}) {
    return Invalid("the features have shape ", c10::str(shape), ", but the model needs [",
                   graph.rows(), ", ", model.input_width, "] for this graph",
                   shape.empty() ? "" : FirstIdAdvice(graph.rows() - shape[0]));
  }
  if (at::isComplexType(given.defined() ? given.scalar_type() : graph.feature_type())) {
    return Invalid("a model needs real features, and these are complex");
  }
  return absl::OkStatus();
}

int64_t Model::WorkBytes(int64_t nodes, int64_t entries, kernels::DType /*type*/) const {
  // 16-bit types are counted in full, since some operations work in float32. Beside the values
  // come the scales and work lists of each node, copies of the matrix, and hubs' partial sums.
  const int64_t hub_segments = 2 * entries / kernels::kSegmentEntries;
  return (nodes + hub_segments) * (state_->program.peak_width * sizeof(float) + 64) + 16 * entries;
}

absl::StatusOr<at::Tensor> Model::Forward(const backend::Graph& graph,
                                          const ForwardOptions& options) const {
  TG_RETURN_IF_ERROR(Check(graph, options));
  return state_->Run(*Scope::Whole(graph, options.features), options);
}

absl::StatusOr<at::Tensor> Model::Forward(const backend::Graph& graph, const Neighborhood& around,
                                          const ForwardOptions& options) const {
  TG_RETURN_IF_ERROR(Check(graph, options));
  if (!summary().node_local || around.hops() != summary().hops) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the model's results do not follow from a neighbourhood of ", around.hops(), " hops"));
  }
  TG_ASSIGN_OR_RETURN(const at::Tensor rows,
                      state_->Run(*Scope::Around(graph, options.features, around), options));
  const bool repeats = std::ssize(around.targets()) != rows.size(0);
  return repeats ? rows.index_select(0, UploadIndices(graph.device(), around.targets())) : rows;
}

}  // namespace tilegraph::model
