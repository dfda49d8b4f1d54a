#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "formats/graph.h"
#include "formats/node_table.h"

namespace tilegraph::formats {

// The table's row for each of `nodes`, which may repeat. The table has ids.
absl::StatusOr<Array> ValuesOf(const NodeTable& table, const NodeIds& nodes);

// The table's values in the row order of a graph with `nodes` nodes and these Graph::names. Every
// node needs a row, and every row a node.
absl::StatusOr<Array> InNodeOrder(const NodeTable& table, int64_t nodes,
                                  const std::optional<NodeIds>& names);

// The same for a graph's size and names. A bipartite one has its users and then its items.
absl::StatusOr<Array> InNodeOrder(const NodeTable& table, const Graph& graph);

}  // namespace tilegraph::formats
