#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/array_file.h"
#include "formats/id_column.h"
#include "formats/options.h"

namespace tilegraph::formats {

// The lines of an edge list, before its nodes are numbered.
struct EdgeColumns {
  std::vector<IdColumn> ends;       // the sources, then the targets
  std::optional<Array> weights;     // as Matrix::values
  std::vector<int32_t> undirected;  // the edges that the file declares to go both ways
  bool bipartite = false;           // by the caller's word or the file's
  std::optional<int64_t> nodes;     // if the file states their number
  std::vector<std::string> understood;

  // What text ids point into.
  std::unique_ptr<Table> table;
  TextStore store;
};

// In a list for an update, ids are checked against the graph, so less doubt is a reason to refuse.
enum class EdgeUse { kGraph, kUpdate };

absl::StatusOr<EdgeColumns> ReadEdgeTable(Bytes file, const EdgeOptions& options, bool bipartite,
                                          EdgeUse use);

// `index` is [2, edges] or [edges, 2]. `file` may also hold edge_weight and num_nodes.
absl::StatusOr<EdgeColumns> ReadEdgeIndex(const Array& index, const ArrayFile& file,
                                          const EdgeOptions& options, bool bipartite);

}  // namespace tilegraph::formats
