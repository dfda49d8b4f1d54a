#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/matrix.h"
#include "formats/node_ids.h"
#include "formats/options.h"

namespace tilegraph::formats {

// A graph with every option already applied: upload it as it is.
struct Graph {
  // The edge `source target` is the entry (target, source). A bipartite graph is users × items.
  Matrix matrix;
  // Whether rows are known to be targets. False for a matrix file without --rows, which a model
  // takes only if it is symmetric.
  bool oriented = false;
  bool bipartite = false;
  // The distinct id of each row; absent when ids are row numbers. Unless the graph is bipartite,
  // they name the columns too.
  std::optional<NodeIds> names;
  std::optional<NodeIds> item_names;  // the same for the columns of a bipartite graph
  // [nodes, width] of a real float type. In a bipartite graph, the users and then the items.
  std::optional<Array> features;
  // How the files were read, as lines for a person: "weights: column 3 (amount)".
  std::vector<std::string> understood;
};

// Reads Matrix Market, SciPy .npz, an edge_index in .npy or .npz, or an edge list in text or
// Parquet, told apart by content. An error names the file, the line and the cause.
absl::StatusOr<Graph> ReadGraph(const std::string& path, const GraphOptions& options = {});

// Writes by the path's extension. ReadGraph gets all of the graph back from .npz, which SciPy reads
// too. .mtx holds the matrix alone, and .csv the edges with their ids.
absl::Status WriteGraph(const std::string& path, const Graph& graph);

}  // namespace tilegraph::formats
