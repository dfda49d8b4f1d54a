#pragma once

#include <cstdint>
#include <vector>

#include "server/engine/forward.h"
#include "server/store/nodes.h"

namespace tilegraph::engine {

// For each pair, the float32 dot product of its two nodes' outputs. In a bipartite graph a source
// is a user and a target an item.
absl::Status ScoreLinks(Engine& engine, const CallPtr& call, ForwardRequest request,
                        const store::Ids& sources, const store::Ids& targets, Reply<Dense> reply);

struct RecommendRequest {
  ForwardRequest forward;
  store::Ids nodes;  // of a bipartite graph, users
  int32_t k = 10;
  bool include_neighbors = false;
};

// The lists of all the nodes asked for, one after another, each with its best first.
struct Recommendations {
  std::vector<int64_t> counts;
  store::Ids ids;  // of a bipartite graph, items
  std::vector<float> scores;
};

absl::Status Recommend(Engine& engine, const CallPtr& call, RecommendRequest request,
                       Reply<Recommendations> reply);

}  // namespace tilegraph::engine
