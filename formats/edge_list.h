#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "formats/node_ids.h"
#include "formats/options.h"

namespace tilegraph::formats {

// Edges by the file's own ids. In a bipartite list the sources are the users.
struct EdgeList {
  NodeIds sources;
  NodeIds targets;                      // of the same kind as the sources, unless bipartite
  std::optional<Array> weights;         // [edges] of float32 or float64; absent when all are 1
  std::vector<std::string> understood;  // as in Graph
};

// The edges that an update adds or removes, from an edge list in any format. Reverse edges that the
// file or the options call for are included, unless the list is bipartite.
absl::StatusOr<EdgeList> ReadEdgeList(const std::string& path, const EdgeOptions& options = {},
                                      bool bipartite = false);

}  // namespace tilegraph::formats
