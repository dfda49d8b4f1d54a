#include "formats/graph_archive.h"

#include "common/status.h"
#include "formats/arrays/scipy.h"
#include "formats/stored_ids.h"

namespace tilegraph::formats {
namespace {

constexpr int64_t kVersion = 1;

absl::StatusOr<std::optional<NodeIds>> ReadIds(const NpzReader& archive, const std::string& name,
                                               int64_t count) {
  NamedArrays arrays;
  for (const std::string& member : {name, name + "_ends"}) {
    if (!archive.Has(member)) continue;
    TG_ASSIGN_OR_RETURN(arrays[member], archive.Get(member));
  }
  TG_ASSIGN_OR_RETURN(std::optional<NodeIds> ids, GetIds(arrays, name));
  if (ids && CountOf(*ids) != count)
    return Invalid(name, " has ", CountOf(*ids), " ids, not ", count);
  return ids;
}

}  // namespace

absl::StatusOr<Graph> ParseGraphArchive(const NpzReader& archive) {
  Graph graph;
  TG_ASSIGN_OR_RETURN(graph.matrix, ParseScipyNpz(archive));
  if (!archive.Has("tilegraph")) return graph;

  TG_ASSIGN_OR_RETURN(const Array stored, archive.Get("tilegraph"));
  TG_ASSIGN_OR_RETURN(const std::vector<int64_t> marks, ToVector<int64_t>(stored));
  if (marks.size() < 3 || marks[0] != kVersion) return Invalid("it was saved by a later release");
  graph.oriented = marks[1] != 0;
  graph.bipartite = marks[2] != 0;
  TG_ASSIGN_OR_RETURN(graph.names, ReadIds(archive, "ids", graph.matrix.rows));
  TG_ASSIGN_OR_RETURN(graph.item_names, ReadIds(archive, "item_ids", graph.matrix.cols));
  if (archive.Has("features")) {
    TG_ASSIGN_OR_RETURN(graph.features, archive.Get("features"));
    if (graph.features->shape.size() != 2) return Invalid("the features are not a matrix");
  }
  return graph;
}

absl::Status WriteGraphArchive(const std::string& path, const Graph& graph) {
  NamedArrays extras = {
      {"tilegraph", Array::Of<int64_t>({kVersion, graph.oriented, graph.bipartite})}};
  if (graph.names) PutIds(*graph.names, "ids", extras);
  if (graph.item_names) PutIds(*graph.item_names, "item_ids", extras);
  if (graph.features) extras["features"] = *graph.features;

  NpzWriter archive;
  AddScipyMatrix(graph.matrix, archive);
  for (const auto& [name, array] : extras) archive.Add(name, array);
  return archive.Write(path);
}

}  // namespace tilegraph::formats
