#pragma once

#include <string>

#include "formats/arrays/npz.h"
#include "formats/graph.h"

// A graph as a SciPy .npz with further members, which SciPy passes over:
//
//   tilegraph                     int64 [3]: the version of this layout, oriented, bipartite
//   ids, item_ids                 int64 [n]; or for text, UTF-8 as uint8 [bytes] together with
//   ids_ends, item_ids_ends       int64 [n], where each id ends
//   features                      [nodes, width]

namespace tilegraph::formats {

// Also reads what SciPy itself wrote.
absl::StatusOr<Graph> ParseGraphArchive(const NpzReader& archive);

absl::Status WriteGraphArchive(const std::string& path, const Graph& graph);

}  // namespace tilegraph::formats
