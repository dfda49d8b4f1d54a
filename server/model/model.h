#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/format/dtype.h"
#include "server/backend/graph.h"
#include "server/model/neighborhood.h"
#include "server/model/summary.h"

namespace tilegraph::model {

struct ForwardOptions {
  // [nodes, input_width] of any real type, on the graph's device. Undefined for the graph's own.
  at::Tensor features;
  // What the model computes in and returns: float32, float16 or bfloat16.
  kernels::DType type = kernels::DType::kFloat32;
  // For a batch of small graphs, given as one graph without edges between its parts: the number
  // of nodes of each part, in order. Empty for a single graph.
  std::span<const int32_t> graph_sizes;
};

// A model that tilegraph.export wrote. Immutable and thread-safe. It belongs to no device: its
// weights are copied to one on first use there, and stay until the model is destroyed.
//
// Forward goes inside Device::Run. A graph or features that do not fit the model give
// INVALID_ARGUMENT or FAILED_PRECONDITION, with both sizes.
class Model {
 public:
  // From the contents of model.json and weights.safetensors, which are not kept. Checks every
  // step and shape. Needs no Device::Run.
  static absl::StatusOr<std::shared_ptr<const Model>> Load(std::string_view description,
                                                           std::string_view weights,
                                                           const Limits& limits = {});
  ~Model();

  const Summary& summary() const;

  // What Forward checks first. Touches no device.
  absl::Status Check(const backend::Graph& graph, const ForwardOptions& options = {}) const;

  // An upper bound on the device memory that Forward takes for a graph or a neighbourhood of this
  // size, the result included and the weights not.
  int64_t WorkBytes(int64_t nodes, int64_t entries, kernels::DType type) const;

  // One row per node or, from a pooled model, per graph. The same call gives the same bits.
  absl::StatusOr<at::Tensor> Forward(const backend::Graph& graph,
                                     const ForwardOptions& options = {}) const;

  // The whole graph's rows for the nodes that `around` was expanded from, in that order. The model
  // must be node_local, and `around` must span summary().hops of this same graph.
  absl::StatusOr<at::Tensor> Forward(const backend::Graph& graph, const Neighborhood& around,
                                     const ForwardOptions& options = {}) const;

 private:
  struct State;
  explicit Model(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace tilegraph::model
