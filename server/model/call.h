#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <span>
#include <vector>

#include "server/backend/linear_map.h"
#include "server/model/program.h"
#include "server/model/scope.h"

namespace tilegraph::model {

// A model's weights on one device, for one type. Each is found by its place in Program::weights.
struct Weights {
  std::vector<at::Tensor> exact;  // in float32
  base::Reservation room;         // of the next, where they are copies
  std::vector<at::Tensor> typed;
  std::map<int, backend::LinearMap> linear_maps;
};

// What all the steps of one forward share.
struct Pass {
  Scope& scope;
  at::ScalarType type;
  const Weights& weights;
  std::span<const int32_t> graph_sizes;  // never empty

  // Made by the first step that needs them.
  at::Tensor features;
  std::shared_ptr<const backend::SparseMatrix> membership;  // [graphs, nodes]
};

// One run of one step.
class Call {
 public:
  Call(Pass& pass, int hops, std::vector<at::Tensor> inputs)
      : pass(pass), scope(pass.scope), hops(hops), inputs(std::move(inputs)) {}

  // Undefined for a weight that was left out.
  at::Tensor Weight(WeightId id) const { return id ? pass.weights.typed[*id] : at::Tensor(); }
  at::Tensor ExactWeight(WeightId id) const { return id ? pass.weights.exact[*id] : at::Tensor(); }

  // Whether nothing else can see the input, so that the result may take its place.
  bool MayOverwrite(int input) const {
    const at::Tensor& tensor = inputs[input];
    return tensor.use_count() == 1 && tensor.storage().use_count() == 1 && tensor.is_contiguous();
  }

  Pass& pass;
  Scope& scope;
  const int hops;
  const std::vector<at::Tensor> inputs;  // messages have Rows(hops + 1), the others Rows(hops)
};

// Without making a view where all the rows are wanted.
inline at::Tensor FirstRows(at::Tensor tensor, int64_t rows) {
  return tensor.size(0) == rows ? std::move(tensor) : tensor.narrow(0, 0, rows);
}

inline kernels::Activation ReadActivation(StepReader& step) {
  return step.Flag("relu") ? kernels::Activation::kRelu : kernels::Activation::kNone;
}

inline kernels::Reduce ReadReduce(StepReader& step) {
  return static_cast<kernels::Reduce>(step.Choice("reduce", {"sum", "mean", "max", "min"}));
}

}  // namespace tilegraph::model
