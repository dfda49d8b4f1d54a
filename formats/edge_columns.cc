#include "formats/edge_columns.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "formats/arrays/matrix.h"
#include "formats/arrays/within.h"
#include "formats/column_names.h"
#include "formats/edge_roles.h"
#include "formats/headerless.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

// KONECT's first line: "% sym unweighted".
struct Konect {
  bool present = false, undirected = false, bipartite = false, dynamic = false;
};

Konect ReadKonectLine(const Table& table) {
  if (table.comments.empty()) return {};
  const std::vector<std::string> words = absl::StrSplit(absl::AsciiStrToLower(table.comments[0]),
                                                        absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (words.empty() || words.size() > 2) return {};
  const bool undirected = words[0] == "sym", bipartite = words[0] == "bip";
  if (!undirected && !bipartite && words[0] != "asym") return {};
  return {true, undirected, bipartite, words.back() == "dynamic"};
}

Evidence HeaderEvidence(std::span<const std::string_view> cells) {
  const std::optional<EdgeEnds> ends = FindEdgeEnds(cells);
  return ends ? ends->evidence : Evidence::kNone;
}

absl::StatusOr<std::vector<int32_t>> UndirectedRows(const Table& table, int column,
                                                    const TextColumn& types) {
  const auto is = absl::EqualsIgnoreCase;
  const auto both_ways = [&](std::string_view t) { return is(t, "undirected") || is(t, "mutual"); };
  const auto known = [&](std::string_view t) { return both_ways(t) || is(t, "directed"); };
  std::vector<int32_t> rows;
  if (std::ranges::none_of(types, known)) return rows;  // some other kind of type
  for (int32_t row = 0; row < std::ssize(types); ++row) {
    if (both_ways(types[row])) rows.push_back(row);
    if (known(types[row])) continue;
    return Invalid(table.Place(row), ": ", table.Label(column), " holds ", Quoted(types[row]),
                   ", not Directed or Undirected");
  }
  return rows;
}

}  // namespace

absl::StatusOr<EdgeColumns> ReadEdgeTable(Bytes file, const EdgeOptions& options, bool bipartite,
                                          EdgeUse use) {
  const TableKind kind{.evidence = HeaderEvidence,
                       .header_flag = "header",
                       .doubt_is_data = use == EdgeUse::kUpdate};
  EdgeColumns edges;
  TG_ASSIGN_OR_RETURN(edges.table, OpenTable(std::move(file), kind, options));
  Table& table = *edges.table;
  const Konect konect = ReadKonectLine(table);
  if (konect.dynamic && options.weight_column.empty()) {
    return Invalid("line 1: a dynamic KONECT file lists removals too; ", kPickWeights);
  }
  edges.bipartite = bipartite || konect.bipartite;

  TG_ASSIGN_OR_RETURN(EdgeRoles roles, ChooseEdgeRoles(table, options, konect.present));
  Table::Selection selection{.ids = {roles.source, roles.target}};
  if (roles.weight >= 0) selection.numbers = {roles.weight};
  if (roles.direction >= 0) selection.words = {roles.direction};
  TG_ASSIGN_OR_RETURN(Table::Cells cells, table.Read(selection));
  TG_RETURN_IF_ERROR(CheckExtent(cells.rows, "edges"));
  if (use == EdgeUse::kGraph && table.blank_separated && !table.has_header && !options.header &&
      !konect.present) {
    TG_RETURN_IF_ERROR(CheckForSizeLine(table, cells));
  }

  edges.ends = std::move(cells.ids);
  const auto settle = [&](std::span<IdColumn> same_nodes) {
    return SettleIds(table, same_nodes, options.text_ids, edges.store);
  };
  const std::span ends = edges.ends;
  TG_RETURN_IF_ERROR(settle(edges.bipartite ? ends.first(1) : ends));
  if (edges.bipartite) TG_RETURN_IF_ERROR(settle(ends.last(1)));

  bool times = false;
  if (roles.weight_guessed) {
    TG_RETURN_IF_ERROR(CheckForLineNumbers(edges.ends, cells.numbers));
    TG_ASSIGN_OR_RETURN(const bool confirmed, ConfirmWeights(table, roles, cells.numbers));
    times = !confirmed;
    if (times) roles.weight = -1;
  }
  if (roles.weight >= 0) {
    if (cells.numbers.shape[1] != 1) return Invalid(table.Label(roles.weight), " holds lists");
    TG_ASSIGN_OR_RETURN(edges.weights, ToMatrixValues(cells.numbers));
  }

  if (konect.undirected) {
    edges.undirected.resize(cells.rows);
    std::iota(edges.undirected.begin(), edges.undirected.end(), 0);
  } else if (roles.direction >= 0) {
    TG_ASSIGN_OR_RETURN(edges.undirected, UndirectedRows(table, roles.direction, cells.words[0]));
  }
  edges.understood = DescribeEdgeRoles(table, roles, edges.bipartite);
  if (times) edges.understood.back() += ", as it holds times; --weight-column 3 would use it";
  return edges;
}

absl::StatusOr<EdgeColumns> ReadEdgeIndex(const Array& index, const ArrayFile& file,
                                          const EdgeOptions& options, bool bipartite) {
  if (!options.source_column.empty() || !options.target_column.empty()) {
    return Invalid("an edge_index has no columns to choose from");
  }
  const std::vector<int64_t>& shape = index.shape;
  if (shape.size() != 2 || (shape[0] != 2 && shape[1] != 2)) {
    return Invalid("an edge_index is [2, edges] or [edges, 2], but this array is ",
                   ShapeText(shape));
  }
  const int64_t count = index.size() / 2;
  TG_RETURN_IF_ERROR(CheckExtent(count, "edges"));
  TG_ASSIGN_OR_RETURN(const Array ids, Convert<int64_t>(index));
  const std::span cells = ids.elements<int64_t>();
  if (count == 2 && cells[1] != cells[2] && !file.Has("edge_index")) {
    return Invalid(
        "a [2, 2] array could have an edge in each row or in each column; save the edges as CSV, "
        "or in an .npz file as edge_index");
  }
  EdgeColumns edges{.bipartite = bipartite};
  for (int end = 0; end < 2; ++end) {
    std::vector<int64_t> column(count);
    for (int64_t i = 0; i < count; ++i) {
      column[i] = cells[shape[0] == 2 ? end * count + i : 2 * i + end];
    }
    edges.ends.emplace_back(std::move(column));
  }

  std::string weights = options.weight_column;
  if (weights.empty()) weights = file.Has("edge_weight") ? "edge_weight" : kNoColumn;
  if (weights != kNoColumn) {
    TG_ASSIGN_OR_RETURN(const Array values, file.Get(weights));
    if (values.size() != count) {
      return Invalid(Quoted(weights), " is ", ShapeText(values.shape), " for ", count, " edges");
    }
    TG_ASSIGN_OR_RETURN(edges.weights, ToMatrixValues(values));
  }
  if (file.Has("num_nodes") && !bipartite) {
    TG_ASSIGN_OR_RETURN(const Array stated, file.Get("num_nodes"));
    TG_ASSIGN_OR_RETURN(const std::vector<int64_t> nodes, ToVector<int64_t>(stated));
    if (nodes.size() == 1) edges.nodes = nodes[0];
  }
  edges.understood = {absl::StrCat("format: edge_index ", ShapeText(shape), ", sources first"),
                      "weights: " + (weights == kNoColumn ? weights : Quoted(weights))};
  return edges;
}

}  // namespace tilegraph::formats
