#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "server/backend/graph.h"

// Link prediction from a model's output rows.
namespace tilegraph::model {

// The float32 dot product of rows[sources[i]] and rows[targets[i]] for each i, where `rows` is. The
// spans are of one length and hold valid row numbers. Rows on a GPU need Device::Run.
at::Tensor LinkScores(const at::Tensor& rows, std::span<const int32_t> sources,
                      std::span<const int32_t> targets);

struct Recommendation {
  int32_t node = 0;
  float score = 0;
};

struct RecommendOptions {
  int32_t k = 10;
  int32_t first_candidate = 0;        // earlier nodes are not ranked,
  std::span<const int32_t> excluded;  // and neither are these
  bool include_neighbors = false;     // ranks those that an edge, either way, joins to the node
};

// For each of `nodes`, the k other nodes whose rows have the largest dot product with its own, best
// first; fewer where candidates run out. `rows` has a row for each node of `graph`, on its device.
// Goes inside Device::Run.
std::vector<std::vector<Recommendation>> Recommend(const backend::Graph& graph,
                                                   const at::Tensor& rows,
                                                   std::span<const int32_t> nodes,
                                                   const RecommendOptions& options);

// An upper bound on the device memory that Recommend takes for `queries` nodes.
int64_t RecommendBytes(const at::Tensor& rows, int64_t queries);

}  // namespace tilegraph::model
