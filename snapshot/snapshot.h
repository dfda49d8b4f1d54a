#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "formats/graph.h"

// A snapshot is one version of a graph or a model, as a folder of checksummed files. The server's
// data folder and the repository are both made of them.

namespace tilegraph::snapshot {

enum class Kind { kGraph, kModel };

constexpr std::string_view NameOf(Kind kind) { return kind == Kind::kGraph ? "graph" : "model"; }

// As formats::Graph, but its arrays can be borrowed. Reading checks that they are whole, and not
// that they fit together.
struct Graph {
  int64_t rows = 0;
  int64_t cols = 0;
  std::optional<formats::Array> row_offsets, row_indices, columns, values, features;
  std::optional<formats::NodeIds> names, item_names;
  bool oriented = false;
  bool bipartite = false;

  // What a server has worked out, so that it need not do so again.
  std::optional<bool> symmetric;
  std::optional<formats::Array> row_order;
  std::optional<formats::Array> linked_row_order;  // of the users and items linked both ways
  int64_t ordered_entries = 0;                     // 0 if the rows were never ordered

  // What updates leave behind.
  std::optional<formats::Array> edge_order;   // each entry's position among the user's edges
  std::optional<formats::Array> added_sides;  // for each added node, 1 if it is an item

  static Graph From(formats::Graph graph);
};

struct Model {
  formats::Bytes description;  // model.json
  formats::Bytes weights;      // weights.safetensors
  std::string graph;           // the name of the graph that it is bound to, if any
};

// Makes the folder, which must not exist, and returns once it is on the disk. After an error there
// is no folder. A full disk is RESOURCE_EXHAUSTED.
absl::Status Write(const std::filesystem::path& folder, const Graph& graph);
absl::Status Write(const std::filesystem::path& folder, const Model& model);

// A file that is missing, short or altered is DATA_LOSS, and is named. A snapshot from a newer
// release is FAILED_PRECONDITION.
absl::StatusOr<Graph> ReadGraph(const std::filesystem::path& folder);
absl::StatusOr<Model> ReadModel(const std::filesystem::path& folder);

}  // namespace tilegraph::snapshot
