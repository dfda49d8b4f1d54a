#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "server/engine/forward.h"
#include "server/store/nodes.h"

namespace tilegraph::engine {

// Nodes as users name them; of a bipartite graph, some users and then some items.
struct NodeList {
  store::Ids ids;
  store::Ids item_ids;
};

// The row of each, within the limit on a query's nodes.
absl::StatusOr<std::vector<int32_t>> RowsOf(const NodeList& list, const store::Nodes& nodes,
                                            const base::Limits& limits);

struct InferResult {
  // A row for each node asked for, or for every node, or from a model that pools for each graph.
  Dense output;
  store::GraphHandle graph;  // set if the rows are all the nodes of this
};

// A model's outputs for these nodes, or else for the whole graph.
absl::Status Infer(Engine& engine, const CallPtr& call, ForwardRequest request,
                   const std::optional<NodeList>& nodes, Reply<InferResult> reply);

}  // namespace tilegraph::engine
