#include "formats/node_order.h"

#include <set>
#include <utility>

#include "common/status.h"
#include "formats/numbering.h"

namespace tilegraph::formats {
namespace {

// The users' ids and then the items', for a table that has a row for each.
absl::StatusOr<NodeIds> UsersAndItems(const Graph& graph) {
  std::vector<std::string> ids;
  for (const auto& [names, count] : {std::pair(&graph.names, graph.matrix.rows),
                                     std::pair(&graph.item_names, graph.matrix.cols)}) {
    for (int32_t i = 0; i < count; ++i) {
      ids.push_back(*names ? IdText(**names, i) : absl::StrCat(i));
    }
  }
  if (std::set<std::string_view>(ids.begin(), ids.end()).size() < ids.size()) {
    return Invalid(
        "users and items share ids, so rows cannot be joined by id; list the users and "
        "then the items, and pass --id-column none");
  }
  return ids;
}

// Where in `among` each of `ids` is, or an error that ends `complaint` with one that is not there.
absl::StatusOr<std::vector<int32_t>> Positions(const NodeIds& ids, const NodeIds& among,
                                               std::string_view complaint) {
  TG_ASSIGN_OR_RETURN(const Numbering all, NumberByRank({ViewOf(ids), ViewOf(among)}));
  std::vector<int32_t> position_of(all.count, -1), positions;
  for (int32_t i = 0; i < std::ssize(all.rows[1]); ++i) position_of[all.rows[1][i]] = i;
  for (const int32_t node : all.rows[0]) {
    if (position_of[node] < 0) return Invalid(complaint, ShowId(ids, std::ssize(positions)));
    positions.push_back(position_of[node]);
  }
  return positions;
}

}  // namespace

absl::StatusOr<Array> ValuesOf(const NodeTable& table, const NodeIds& nodes) {
  TG_ASSIGN_OR_RETURN(const auto rows,
                      Positions(nodes, *table.ids, "there is no row for the node "));
  return TakeRows(table.values, rows);
}

absl::StatusOr<Array> InNodeOrder(const NodeTable& table, int64_t nodes,
                                  const std::optional<NodeIds>& names) {
  const int64_t rows = table.values.shape[0];
  const auto explained = [&](const absl::Status& error) {
    return Invalid(
        error.message(),
        names ? "" : "; a graph's nodes count from 0 unless it is loaded with --first-id");
  };
  if (!table.ids) {
    if (rows == nodes) return table.values;
    return explained(Invalid("there are ", rows, " rows for ", nodes, " nodes"));
  }
  const NodeIds ids = names ? *names : ConsecutiveIds(0, nodes);
  absl::StatusOr<Array> ordered = ValuesOf(table, ids);
  if (!ordered.ok()) return explained(ordered.status());
  if (rows > nodes) return explained(Positions(*table.ids, ids, "the graph has no node ").status());
  return ordered;
}

absl::StatusOr<Array> InNodeOrder(const NodeTable& table, const Graph& graph) {
  const Matrix& matrix = graph.matrix;
  if (!graph.bipartite) return InNodeOrder(table, matrix.rows, graph.names);
  const int64_t rows = table.values.shape[0], nodes = int64_t{matrix.rows} + matrix.cols;
  if (table.ids) {
    TG_ASSIGN_OR_RETURN(const NodeIds ids, UsersAndItems(graph));
    return InNodeOrder(table, nodes, ids);
  }
  if (rows == nodes) return table.values;
  return Invalid("there are ", rows, " rows for ", matrix.rows, " users and ", matrix.cols,
                 " items",
                 rows > nodes ? "; if some have no edges, load the graph with --num-nodes USERS"
                              : "; if both count from 1, load the graph with --first-id 1");
}

}  // namespace tilegraph::formats
