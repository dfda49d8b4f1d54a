#include "formats/node_order.h"

#include <algorithm>
#include <numeric>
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

}  // namespace

absl::StatusOr<Array> InNodeOrder(const NodeTable& table, int64_t nodes,
                                  const std::optional<NodeIds>& names) {
  const int64_t rows = table.values.shape[0];
  if (!table.ids) {
    if (rows != nodes) return Invalid("there are ", rows, " rows for ", nodes, " nodes");
    return table.values;
  }
  std::vector<int64_t> row_numbers(names ? 0 : nodes);
  std::iota(row_numbers.begin(), row_numbers.end(), 0);
  TG_ASSIGN_OR_RETURN(
      const Numbering all,
      NumberByRank({names ? ViewOf(*names) : std::move(row_numbers), ViewOf(*table.ids)}));
  std::vector<int32_t> row_of(all.count, -1), order;
  for (int32_t row = 0; row < rows; ++row) row_of[all.rows[1][row]] = row;
  for (const int32_t node : all.rows[0]) {
    order.push_back(std::exchange(row_of[node], -1));
    if (order.back() < 0) return Invalid("there is no row for the node ", ShowId(*all.names, node));
  }
  if (rows > nodes) {
    return Invalid("the graph has no node ", ShowId(*table.ids, std::ranges::max(row_of)));
  }
  return TakeRows(table.values, order);
}

absl::StatusOr<Array> InNodeOrder(const NodeTable& table, const Graph& graph) {
  const Matrix& matrix = graph.matrix;
  if (!graph.bipartite) {
    absl::StatusOr<Array> ordered = InNodeOrder(table, matrix.rows, graph.names);
    if (ordered.ok() || graph.names) return ordered;
    return Invalid(ordered.status().message(),
                   "; a graph's nodes count from 0 unless it is loaded with --first-id");
  }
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
