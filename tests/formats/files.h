#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_join.h"
#include "formats/graph.h"
#include "tests/support/status.h"
#include "tests/support/temporary_folder.h"

namespace tilegraph::formats {

// A path in a folder that goes away with the test program.
inline std::string TempPath(const std::string& name) {
  static const TemporaryFolder folder;
  return folder.path() / name;
}

inline std::string FileWith(std::string_view contents, const std::string& name = "graph.csv") {
  std::ofstream(TempPath(name), std::ios::binary) << contents;
  return TempPath(name);
}

// "a>b:0.5 b>c", by the graph's own ids; or the error.
inline std::string EdgesOf(const absl::StatusOr<Graph>& graph) {
  if (!graph.ok()) return std::string(graph.status().message());
  const Matrix matrix = ToCoordinates(graph->matrix);
  const auto name = [](const std::optional<NodeIds>& names, int32_t index) {
    return names ? IdText(*names, index) : std::to_string(index);
  };
  const std::vector<double> weights = *ToVector<double>(matrix.values.value_or(Array{}));
  std::vector<std::string> edges;
  for (int64_t i = 0; i < matrix.entries(); ++i) {
    const std::string row = name(graph->names, matrix.row_indices[i]);
    edges.push_back(graph->bipartite ? row + ">" + name(graph->item_names, matrix.columns[i])
                                     : name(graph->names, matrix.columns[i]) + ">" + row);
    if (matrix.values) absl::StrAppend(&edges.back(), ":", weights[i]);
  }
  return absl::StrJoin(edges, " ");
}

// "[2, 2] 1 2 3 4"
inline std::string TextOf(const Array& array) {
  return ShapeText(array.shape) + " " + absl::StrJoin(*ToVector<double>(array), " ");
}

// A file's contents, and what reading it gives or part of the message that refuses it.
struct Case {
  std::string_view contents;
  std::string_view expected;
};

}  // namespace tilegraph::formats
