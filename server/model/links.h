#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "server/backend/graph.h"

// Link prediction from a model's output rows. Both calls go inside Device::Run.
namespace tilegraph::model {

// The float32 dot product of rows[sources[i]] and rows[targets[i]] for each i, on the device. The
// spans are of one length and hold valid row numbers.
at::Tensor LinkScores(const at::Tensor& rows, std::span<const int32_t> sources,
                      std::span<const int32_t> targets);

struct Recommendation {
  int32_t node = 0;
  float score = 0;
};

// For each of `nodes`, the k nodes from `first_candidate` on whose rows have the largest dot
// product with its own, best first. Leaves out the node itself and all that an edge joins it to,
// in either direction, so a list may be shorter than k. `rows` has a row for each node of `graph`.
std::vector<std::vector<Recommendation>> Recommend(const backend::Graph& graph,
                                                   const at::Tensor& rows,
                                                   std::span<const int32_t> nodes, int32_t k,
                                                   int32_t first_candidate = 0);

// An upper bound on the device memory that Recommend takes for `queries` nodes.
int64_t RecommendBytes(const at::Tensor& rows, int64_t queries);

}  // namespace tilegraph::model
