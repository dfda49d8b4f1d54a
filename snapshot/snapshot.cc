#include "snapshot/snapshot.h"

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/status.h"
#include "formats/arrays/npy.h"
#include "formats/stored_ids.h"
#include "snapshot/folder.h"

namespace tilegraph::snapshot {
namespace {

namespace fs = std::filesystem;
using formats::Array;
using formats::Bytes;
using nlohmann::json;

constexpr char kGraphFacts[] = "graph.json";
constexpr char kDescription[] = "model.json";
constexpr char kWeights[] = "weights.safetensors";
constexpr char kBoundGraph[] = "graph.txt";

constexpr std::array<std::pair<const char*, std::optional<Array> Graph::*>, 9> kArrays = {{
    {"row_offsets", &Graph::row_offsets},
    {"row_indices", &Graph::row_indices},
    {"columns", &Graph::columns},
    {"values", &Graph::values},
    {"features", &Graph::features},
    {"row_order", &Graph::row_order},
    {"linked_row_order", &Graph::linked_row_order},
    {"edge_order", &Graph::edge_order},
    {"added_sides", &Graph::added_sides},
}};

absl::StatusOr<Bytes> Required(const Files& files, const fs::path& folder, const char* name) {
  const auto found = files.find(name);
  if (found != files.end()) return found->second;
  return absl::DataLossError(absl::StrCat("the manifest in ", folder.string(), " lacks ", name));
}

absl::Status ParseFacts(const Bytes& text, Graph& graph) {
  try {
    const json facts = json::parse(text.view());
    facts.at("rows").get_to(graph.rows);
    facts.at("cols").get_to(graph.cols);
    facts.at("oriented").get_to(graph.oriented);
    facts.at("bipartite").get_to(graph.bipartite);
    facts.at("ordered_entries").get_to(graph.ordered_entries);
    if (facts.contains("symmetric")) graph.symmetric = facts["symmetric"].get<bool>();
    return absl::OkStatus();
  } catch (const json::exception& error) {
    return absl::DataLossError(error.what());
  }
}

}  // namespace

Graph Graph::From(formats::Graph graph) {
  formats::Matrix& matrix = graph.matrix;
  Graph result{.rows = matrix.rows,
               .cols = matrix.cols,
               .columns = Array::Of(std::move(matrix.columns)),
               .values = std::move(matrix.values),
               .features = std::move(graph.features),
               .names = std::move(graph.names),
               .item_names = std::move(graph.item_names),
               .oriented = graph.oriented,
               .bipartite = graph.bipartite};
  if (matrix.compressed()) {
    result.row_offsets = Array::Of(std::move(matrix.offsets));
  } else {
    result.row_indices = Array::Of(std::move(matrix.row_indices));
  }
  return result;
}

absl::Status Write(const fs::path& folder, const Graph& graph) {
  formats::NamedArrays arrays;
  for (const auto& [name, member] : kArrays) {
    if (graph.*member) arrays[name] = *(graph.*member);
  }
  if (graph.names) formats::PutIds(*graph.names, "names", arrays);
  if (graph.item_names) formats::PutIds(*graph.item_names, "item_names", arrays);

  json facts = {{"rows", graph.rows},
                {"cols", graph.cols},
                {"oriented", graph.oriented},
                {"bipartite", graph.bipartite},
                {"ordered_entries", graph.ordered_entries}};
  if (graph.symmetric) facts["symmetric"] = *graph.symmetric;
  FilesToWrite files = {{kGraphFacts, {Bytes::Of(facts.dump(1) + "\n")}}};
  for (const auto& [name, array] : arrays) {
    files[name + ".npy"] = {Bytes::Of(formats::NpyHeader(array)), array.data};
  }
  return WriteFolder(folder, files);
}

absl::StatusOr<Graph> ReadGraph(const fs::path& folder) {
  TG_ASSIGN_OR_RETURN(const Files files, ReadFolder(folder));
  Graph graph;
  TG_ASSIGN_OR_RETURN(const Bytes facts, Required(files, folder, kGraphFacts));
  TG_RETURN_IF_ERROR(Within((folder / kGraphFacts).string(), ParseFacts(facts, graph)));
  formats::NamedArrays arrays;
  for (const auto& [name, contents] : files) {
    if (!name.ends_with(".npy")) continue;
    absl::StatusOr<Array> array = formats::ParseNpy(contents);
    TG_RETURN_IF_ERROR(Within((folder / name).string(), array.status()));
    arrays[fs::path(name).stem()] = *std::move(array);
  }
  for (const auto& [name, member] : kArrays) {
    if (const auto found = arrays.find(name); found != arrays.end()) graph.*member = found->second;
  }
  TG_ASSIGN_OR_RETURN(graph.names, formats::GetIds(arrays, "names"));
  TG_ASSIGN_OR_RETURN(graph.item_names, formats::GetIds(arrays, "item_names"));
  return graph;
}

absl::Status Write(const fs::path& folder, const Model& model) {
  return WriteFolder(folder, {{kDescription, {model.description}},
                              {kWeights, {model.weights}},
                              {kBoundGraph, {Bytes::Of(model.graph)}}});
}

absl::StatusOr<Model> ReadModel(const fs::path& folder) {
  TG_ASSIGN_OR_RETURN(const Files files, ReadFolder(folder));
  Model model;
  TG_ASSIGN_OR_RETURN(model.description, Required(files, folder, kDescription));
  TG_ASSIGN_OR_RETURN(model.weights, Required(files, folder, kWeights));
  TG_ASSIGN_OR_RETURN(const Bytes graph, Required(files, folder, kBoundGraph));
  model.graph = graph.view();
  return model;
}

}  // namespace tilegraph::snapshot
