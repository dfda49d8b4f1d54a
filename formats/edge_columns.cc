#include "formats/edge_columns.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "formats/arrays/matrix.h"
#include "formats/arrays/within.h"
#include "formats/column_names.h"
#include "formats/edge_roles.h"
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

// Unix times from 1979 on, in seconds to nanoseconds, or dates such as 20240131.
bool LookLikeTimes(std::span<const double> values) {
  if (values.empty()) return false;
  const auto [earliest, latest] = std::ranges::minmax(values);
  for (const double unit : {1.0, 1e3, 1e6, 1e9}) {
    if (earliest >= 3e8 * unit && latest <= 2.6e9 * unit) return true;
  }
  return earliest >= 19000101 && latest <= 21001231 &&
         std::ranges::all_of(values, [](double value) {
           const int date = value, month = date / 100 % 100, day = date % 100;
           return date == value && month >= 1 && month <= 12 && day >= 1 && day <= 31;
         });
}

// Whole numbers that keep rising: seconds since a start, or the number of the edge.
bool LookLikeCounter(std::span<const double> values) {
  constexpr int kFewestSteps = 20;
  if (!std::ranges::is_sorted(values)) return false;
  int64_t steps = 0;
  for (size_t i = 1; i < values.size(); ++i) {
    if (values[i] != std::trunc(values[i])) return false;
    steps += values[i] != values[i - 1];
  }
  return steps >= kFewestSteps && 10 * steps >= std::ssize(values);
}

// "rows columns entries" as in Matrix Market, or "nodes edges".
absl::Status CheckForSizeLine(const Table& table, const Table::Cells& cells) {
  const auto* sources = std::get_if<0>(&cells.ids[0]);
  const auto* targets = std::get_if<0>(&cells.ids[1]);
  if (!sources || !targets || cells.rows < 4 || table.columns.size() > 3) return absl::OkStatus();
  const int64_t first = sources->front(), second = targets->front(), others = cells.rows - 1;
  const bool three = table.columns.size() == 3;
  if ((three ? ParseInteger(table.columns[2].example) : second) != others) return absl::OkStatus();
  const auto within = [&](const std::vector<int64_t>& ids, int64_t count) {
    const auto [lowest, highest] = std::ranges::minmax(std::span(ids).subspan(1));
    return lowest >= (three ? 1 : 0) && highest <= count - (lowest == 0);
  };
  if (!within(*sources, first) || !within(*targets, three ? second : first))
    return absl::OkStatus();
  return Invalid(table.Place(0),
                 three ? ": this looks like the size line of a Matrix Market file "
                         "without its banner; add the banner"
                       : ": this looks like the numbers of nodes and edges; pass "
                         "--header to skip it",
                 ", or pass --no-header if it is an edge");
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

// Whether the column that was guessed to be the weights is that.
absl::StatusOr<bool> ConfirmWeights(Table& table, const EdgeRoles& roles, const Array& weights) {
  if (LookLikeTimes(weights.elements<double>())) {
    if (roles.expected_times < 0) return false;
  } else if (LookLikeCounter(weights.elements<double>())) {
    return Invalid(table.Label(roles.weight), " keeps rising, like times and unlike weights; ",
                   kPickWeights);
  } else {
    if (roles.expected_times < 0) return true;
    TG_ASSIGN_OR_RETURN(const Table::Cells times, table.Read({.numbers = {roles.expected_times}}));
    if (LookLikeTimes(times.numbers.elements<double>())) return true;
  }
  return Invalid(table.Place(0), ": there are 4 columns and no header to tell the weights; ",
                 kPickWeights);
}

}  // namespace

absl::StatusOr<EdgeColumns> ReadEdgeTable(Bytes file, const EdgeOptions& options, bool bipartite,
                                          EdgeUse use) {
  const TableKind kind{HeaderEvidence, "header", false, /*doubt_is_data=*/use == EdgeUse::kUpdate};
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
  const size_t group = edges.bipartite ? 1 : 2;
  for (size_t i = 0; i < 2; i += group) {
    TG_RETURN_IF_ERROR(
        SettleIds(table, std::span(edges.ends).subspan(i, group), options.text_ids, edges.store));
  }

  bool times = false;
  if (roles.weight_guessed) {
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
  EdgeColumns edges{.bipartite = bipartite};
  for (int end = 0; end < 2; ++end) {
    std::vector<int64_t> column(count);
    for (int64_t i = 0; i < count; ++i) {
      column[i] = ids.elements<int64_t>()[shape[0] == 2 ? end * count + i : 2 * i + end];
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
