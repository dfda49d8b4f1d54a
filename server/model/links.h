#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/backend/graph.h"

// Link prediction from a model's output rows.
namespace tilegraph::model {

// The float32 dot product of rows[ends[0, i]] and rows[ends[1, i]] for each i. `ends` is int32, and
// holds valid row numbers. Both are on `device`, inside its Run, or on the host if that is null.
absl::StatusOr<at::Tensor> LinkScores(backend::Device* device, const at::Tensor& rows,
                                      const at::Tensor& ends);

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
absl::StatusOr<std::vector<std::vector<Recommendation>>> Recommend(const backend::Graph& graph,
                                                                   const at::Tensor& rows,
                                                                   std::span<const int32_t> nodes,
                                                                   const RecommendOptions& options);

// The device memory to reserve for Recommend of `queries` nodes.
int64_t RecommendBytes(const at::Tensor& rows, int64_t queries);

}  // namespace tilegraph::model
