#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "formats/node_ids.h"
#include "formats/options.h"

namespace tilegraph::formats {

struct Graph;

// One row of numbers per node, from .npy, .npz, safetensors, text or Parquet.
struct NodeTable {
  std::optional<NodeIds> ids;  // distinct; absent when row i belongs to the node in row i
  Array values;
  std::vector<std::string> understood;  // as in Graph
};

// Values are [rows, width]. An array of floats keeps its type; everything else becomes float32.
absl::StatusOr<NodeTable> ReadFeatures(const std::string& path,
                                       const NodeTableOptions& options = {});

// Values are [rows] or [rows, width]. An array of floats keeps its type; everything else becomes
// int64 if it holds only integers, and otherwise float64.
absl::StatusOr<NodeTable> ReadTargets(const std::string& path,
                                      const NodeTableOptions& options = {});

// The table's values in the row order of a graph with `nodes` nodes and these Graph::names. Every
// node needs a row, and every row a node.
absl::StatusOr<Array> InNodeOrder(const NodeTable& table, int64_t nodes,
                                  const std::optional<NodeIds>& names);

// The same for a graph's size and names. A bipartite one has its users and then its items.
absl::StatusOr<Array> InNodeOrder(const NodeTable& table, const Graph& graph);

}  // namespace tilegraph::formats
