#pragma once

#include "formats/edge_columns.h"
#include "formats/graph.h"
#include "formats/node_table.h"

namespace tilegraph::formats {

// Decides which nodes there are and which row each gets. Features with ids are joined on the way,
// since they may add nodes; any others are left to the caller.
absl::StatusOr<Graph> GraphFromEdges(EdgeColumns edges, const GraphOptions& options,
                                     const std::optional<NodeTable>& features);

}  // namespace tilegraph::formats
