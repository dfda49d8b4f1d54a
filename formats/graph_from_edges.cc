#include "formats/graph_from_edges.h"

#include <algorithm>

#include "common/status.h"
#include "formats/numbering.h"
#include "formats/repeats.h"

namespace tilegraph::formats {
namespace {

// What is known of a set of nodes, apart from the ids in the edges.
struct Known {
  std::optional<int64_t> first_id;
  std::optional<int64_t> count;
  bool counted_by_features = false;
};

absl::Status Misfit(const std::optional<IdRange>& range, const Known& known) {
  const std::string ids =
      range ? absl::StrCat("ids run from ", range->lowest, " to ", range->highest) : "ids are text";
  if (!known.count) return Invalid(ids, ", which does not fit --first-id ", *known.first_id);
  const std::string count = known.counted_by_features
                                ? absl::StrCat("the features have ", *known.count, " rows")
                                : absl::StrCat("there are to be ", *known.count, " nodes");
  if (range && static_cast<uint64_t>(range->highest) - range->lowest < *known.count) {
    return Invalid(ids, ", but ", count, ", numbered from ", known.first_id.value_or(0),
                   "; if the first is node ", range->lowest, ", pass --first-id ", range->lowest);
  }
  return Invalid(ids, ", but ", count,
                 known.counted_by_features
                     ? "; features need a row for every id, or an id column (--id-column)"
                     : " (--num-nodes)");
}

absl::StatusOr<Numbering> Number(std::vector<IdColumn> columns, const Known& known) {
  if (!known.first_id && !known.count && !SuitRowNumbers(columns)) {
    return NumberByRank(std::move(columns));
  }
  const std::optional<IdRange> range = RangeOf(columns);
  const int64_t first = known.first_id.value_or(0);
  if (known.count) TG_RETURN_IF_ERROR(CheckExtent(*known.count, "nodes"));
  if (range && range->highest < range->lowest) {  // there are no edges
    return NumberByValue(std::move(columns), first, known.count.value_or(0));
  }
  const uint64_t last_row = range ? static_cast<uint64_t>(range->highest) - first : 0;
  if (!range || range->lowest < first || last_row >= known.count.value_or(kMaxExtent)) {
    return Misfit(range, known);
  }
  return NumberByValue(std::move(columns), first, known.count.value_or(last_row + 1));
}

std::string Describe(std::string_view what, const Numbering& nodes, const Known& known) {
  const std::string count = absl::StrCat(what, ": ", nodes.count);
  if (const int64_t first = known.first_id.value_or(0); first != 0) {
    return absl::StrCat(count, "; row 0 is the id ", first);
  }
  if (nodes.names) {
    return count +
           "; the ids cannot be row numbers, so the rows are the ids that appear, in sorted order";
  }
  const auto has_zero = [](const auto& rows) { return std::ranges::find(rows, 0) != rows.end(); };
  const bool one_based = !known.count && std::ranges::none_of(nodes.rows, has_zero);
  return absl::StrCat(count, "; ids are row numbers, from 0",
                      one_based ? ", which is not in the file; --first-id 1 leaves it out" : "");
}

// `nodes` numbers the sources, the targets and the table's ids.
absl::StatusOr<Array> JoinFeatures(const NodeTable& table, const Numbering& nodes,
                                   const std::string& path) {
  std::vector<int32_t> row_of(nodes.count, -1);
  for (int32_t row = 0; row < std::ssize(nodes.rows[2]); ++row) row_of[nodes.rows[2][row]] = row;
  for (const std::vector<int32_t>& ends : std::span(nodes.rows).first(2)) {
    const auto lacking = std::ranges::find_if(ends, [&](int32_t end) { return row_of[end] < 0; });
    if (lacking == ends.end()) continue;
    return Invalid("the node ",
                   nodes.names ? ShowId(*nodes.names, *lacking) : absl::StrCat(*lacking),
                   " has no row in ", path,
                   nodes.names ? "" : "; --id-column none and --first-id match rows by position");
  }
  return TakeRows(table.values, row_of);  // zeros for the row numbers that no file mentions
}

absl::Status NumberOneSet(EdgeColumns& edges, const GraphOptions& options,
                          const std::optional<NodeTable>& features, Graph& graph) {
  Known known{options.first_id, options.num_nodes ? options.num_nodes : edges.nodes};
  const bool join = features && features->ids;
  if (join) edges.ends.push_back(ViewOf(*features->ids));
  if (features && !join && !known.count) known = {known.first_id, features->values.shape[0], true};

  TG_ASSIGN_OR_RETURN(Numbering nodes, Number(std::move(edges.ends), known));
  if (join) {
    TG_ASSIGN_OR_RETURN(graph.features, JoinFeatures(*features, nodes, options.features_path));
  }
  graph.understood.push_back(Describe("nodes", nodes, known));
  graph.names = std::move(nodes.names);
  graph.matrix = {.rows = nodes.count,
                  .cols = nodes.count,
                  .row_indices = std::move(nodes.rows[1]),
                  .columns = std::move(nodes.rows[0])};
  return absl::OkStatus();
}

absl::Status NumberTwoSets(EdgeColumns& edges, const GraphOptions& options,
                           const std::optional<NodeTable>& features, Graph& graph) {
  Known users{options.first_id, options.num_nodes}, items{options.first_id};
  if (features && !features->ids) {
    // Their rows are the users and then the items, so both kinds of id have to be row numbers.
    users.first_id = items.first_id = options.first_id.value_or(0);
    if (users.count) items = {items.first_id, features->values.shape[0] - *users.count, true};
    if (!RangeOf(edges.ends)) return Misfit(std::nullopt, {0, features->values.shape[0], true});
  }
  std::vector<IdColumn> item_ids;
  item_ids.push_back(std::move(edges.ends[1]));
  edges.ends.pop_back();
  TG_ASSIGN_OR_RETURN(Numbering rows, Number(std::move(edges.ends), users));
  TG_ASSIGN_OR_RETURN(Numbering cols, Number(std::move(item_ids), items));
  graph.understood.push_back(Describe("users", rows, users));
  graph.understood.push_back(Describe("items", cols, items));
  graph.names = std::move(rows.names);
  graph.item_names = std::move(cols.names);
  graph.matrix = {.rows = rows.count,
                  .cols = cols.count,
                  .row_indices = std::move(rows.rows[0]),
                  .columns = std::move(cols.rows[0])};
  return absl::OkStatus();
}

// `declared` of the file's `lines` say that they are undirected.
std::string DescribeDirection(const Graph& graph, const GraphOptions& options, int64_t lines,
                              int64_t declared) {
  if (graph.bipartite) return ", from users to items";
  if (declared == 0) return options.edges.undirected ? "" : ", directed as written";
  if (declared == lines) return ", which the file declares undirected, so each counts both ways";
  return absl::StrCat(", of which the file declares ", declared, " undirected");
}

}  // namespace

absl::StatusOr<Graph> GraphFromEdges(EdgeColumns edges, const GraphOptions& options,
                                     const std::optional<NodeTable>& features) {
  if (options.rows != Rows::kUnstated) {
    return Invalid("--rows is for matrices; in an edge list each edge goes from source to target");
  }
  Graph graph{.oriented = true, .bipartite = edges.bipartite};
  graph.understood = std::move(edges.understood);
  TG_RETURN_IF_ERROR(
      (edges.bipartite ? NumberTwoSets : NumberOneSet)(edges, options, features, graph));
  if (graph.matrix.rows == 0) return Invalid("the file holds no edges");
  graph.matrix.values = std::move(edges.weights);

  const int64_t lines = graph.matrix.entries();
  const int64_t declared = edges.bipartite ? 0 : std::ssize(edges.undirected);
  if (declared > 0) TG_RETURN_IF_ERROR(AddReverses(graph.matrix, std::move(edges.undirected)));
  graph.understood.push_back(
      absl::StrCat("edges: ", lines, DescribeDirection(graph, options, lines, declared)));
  return graph;
}

}  // namespace tilegraph::formats
