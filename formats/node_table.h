#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "formats/node_ids.h"
#include "formats/options.h"

namespace tilegraph::formats {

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

}  // namespace tilegraph::formats
