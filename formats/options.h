#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/tables/options.h"

// How to read a file where it does not say so itself. Error messages name these options by the
// flags in the comments. A column is given by its name in the header or by its number, from 1.

namespace tilegraph::formats {

// The value of a column option which says that there is no such column.
inline constexpr char kNoColumn[] = "none";

// Its header is set by --header and --no-header.
struct EdgeOptions : TableOptions {
  std::string source_column;  // --source-column
  std::string target_column;  // --target-column
  std::string weight_column;  // --weight-column, or kNoColumn
  bool undirected = false;    // --undirected: add the reverse edges that are missing
};

// For features and targets. Its header is set by --table-header and --no-table-header.
struct NodeTableOptions : TableOptions {
  std::string id_column;  // --id-column, or kNoColumn
  // --columns: names, numbers and ranges such as 2-17; in .npz and safetensors, the array's name.
  std::vector<std::string> columns;
};

// What the rows of a matrix stand for.
enum class Rows { kUnstated, kSources, kTargets };

struct GraphOptions {
  EdgeOptions edges;
  bool bipartite = false;            // --bipartite
  Rows rows = Rows::kUnstated;       // --rows
  std::optional<int64_t> first_id;   // --first-id: the id of the node in row 0
  std::optional<int64_t> num_nodes;  // --num-nodes: ids are row numbers, and there are this many
  std::string features_path;         // --features
  NodeTableOptions features;
};

}  // namespace tilegraph::formats
