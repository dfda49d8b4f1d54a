#include "formats/graph_archive.h"

#include "common/status.h"
#include "formats/arrays/scipy.h"

namespace tilegraph::formats {
namespace {

constexpr int64_t kVersion = 1;

absl::StatusOr<std::vector<int64_t>> GetIntegers(const NpzReader& archive, const std::string& name,
                                                 int64_t count) {
  TG_ASSIGN_OR_RETURN(const Array array, archive.Get(name));
  if (array.size() != count) return Invalid(name, " has ", array.size(), " elements, not ", count);
  return ToVector<int64_t>(array);
}

absl::StatusOr<std::optional<NodeIds>> GetIds(const NpzReader& archive, const std::string& name,
                                              int64_t count) {
  if (!archive.Has(name)) return std::nullopt;
  if (!archive.Has(name + "_ends")) return GetIntegers(archive, name, count);
  TG_ASSIGN_OR_RETURN(const Array text, archive.Get(name));
  TG_ASSIGN_OR_RETURN(const std::vector<int64_t> ends, GetIntegers(archive, name + "_ends", count));
  std::vector<std::string> ids;
  int64_t start = 0;
  for (const int64_t end : ends) {
    if (end < start || end > std::ssize(text.data)) return Invalid(name, "_ends holds ", end);
    ids.emplace_back(text.data.view().substr(start, end - start));
    start = end;
  }
  return ids;
}

void AddIds(const std::string& name, const std::optional<NodeIds>& ids, NpzWriter& archive) {
  if (!ids) return;
  if (const auto* integers = std::get_if<0>(&*ids)) return archive.Add(name, Array::Of(*integers));
  std::string text;
  std::vector<int64_t> ends;
  for (const std::string& id : std::get<1>(*ids)) ends.push_back(std::ssize(text += id));
  archive.Add(name, {DType::kUInt8, {std::ssize(text)}, Bytes::Of(std::move(text))});
  archive.Add(name + "_ends", Array::Of(std::move(ends)));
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
  TG_ASSIGN_OR_RETURN(graph.names, GetIds(archive, "ids", graph.matrix.rows));
  TG_ASSIGN_OR_RETURN(graph.item_names, GetIds(archive, "item_ids", graph.matrix.cols));
  if (archive.Has("features")) {
    TG_ASSIGN_OR_RETURN(graph.features, archive.Get("features"));
    if (graph.features->shape.size() != 2) return Invalid("the features are not a matrix");
  }
  return graph;
}

absl::Status WriteGraphArchive(const std::string& path, const Graph& graph) {
  NpzWriter archive;
  AddScipyMatrix(graph.matrix, archive);
  archive.Add("tilegraph", Array::Of<int64_t>({kVersion, graph.oriented, graph.bipartite}));
  AddIds("ids", graph.names, archive);
  AddIds("item_ids", graph.item_names, archive);
  if (graph.features) archive.Add("features", *graph.features);
  return archive.Write(path);
}

}  // namespace tilegraph::formats
