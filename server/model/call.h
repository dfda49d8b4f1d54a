#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "server/model/program.h"
#include "server/model/scope.h"

namespace tilegraph::model {

// What all the steps of one forward share.
struct Pass {
  Scope& scope;
  at::ScalarType type;
  std::span<const at::Tensor> weights;        // in that type
  std::span<const at::Tensor> exact_weights;  // in float32
  std::span<const int32_t> graph_sizes;       // never empty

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
  at::Tensor Weight(WeightId id) const { return id ? pass.weights[*id] : at::Tensor(); }
  at::Tensor ExactWeight(WeightId id) const { return id ? pass.exact_weights[*id] : at::Tensor(); }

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

inline kernels::Reduce ReadReduce(StepReader& step) {
  return static_cast<kernels::Reduce>(step.Choice("reduce", {"sum", "mean", "max", "min"}));
}

}  // namespace tilegraph::model
