#include "formats/edge_roles.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "formats/column_names.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

// "2024-01-31", "31/01/2024 10:00", "31 Jan 2024"
bool LooksLikeDate(std::string_view cell) {
  return !cell.empty() && absl::ascii_isdigit(cell[0]) && !ParseNumber(cell) &&
         std::ranges::count_if(cell, [](char c) { return absl::StrContains("-/.: ", c); }) >= 2;
}

absl::Status ChooseEndsByName(const Table& table, EdgeRoles& roles) {
  std::vector<std::string_view> names;
  names.reserve(table.columns.size());
  for (const Table::Column& column : table.columns) names.push_back(column.name);
  const std::optional<EdgeEnds> known = FindEdgeEnds(names);
  if (known && roles.source < 0 && roles.target < 0) {
    roles.source = known->source;
    roles.target = known->target;
    return absl::OkStatus();
  }

  // The columns that could be an end. Of just two, only a weight, a time or an index is not.
  std::vector<int> open;
  for (int i = 0; i < std::ssize(names); ++i) {
    if (i == roles.source || i == roles.target || i == roles.weight) continue;
    const bool plain_pair = names.size() == 2 && !NamesWeight(names[i]) && !names[i].empty() &&
                            !absl::StrContainsIgnoreCase(names[i], "time");
    if (plain_pair || !NamesEdgeAttribute(names[i])) open.push_back(i);
  }
  const size_t wanted = (roles.source < 0) + (roles.target < 0);
  if (known && open.size() > wanted) {
    std::erase_if(open, [&](int i) { return i != known->source && i != known->target; });
  } else if (open.size() > wanted) {
    const auto numeric = [&](int i) { return table.columns[i].numeric; };
    const auto named_as_id = [&](int i) { return NamesSomeId(names[i]); };
    const auto remark = [&](int i) { return !numeric(i) && !named_as_id(i); };
    if (std::ranges::all_of(std::span(open).first(wanted), numeric) &&
        std::ranges::all_of(std::span(open).subspan(wanted), remark)) {
      open.resize(wanted);
    } else {
      std::erase_if(open, std::not_fn(named_as_id));
    }
  }
  if (open.size() != wanted) {
    return Invalid("the header ", Quoted(absl::StrJoin(names, ",")),
                   " does not tell the sources and the targets; pass --source-column and "
                   "--target-column");
  }
  if (wanted == 2 && NamesTargetFirst(names[open[0]], names[open[1]])) std::swap(open[0], open[1]);
  if (roles.source < 0) roles.source = open.front();
  if (roles.target < 0) roles.target = open.back();
  return absl::OkStatus();
}

absl::Status ChooseOthersByName(const Table& table, bool find_weight, EdgeRoles& roles) {
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    const Table::Column& column = table.columns[i];
    if (i == roles.source || i == roles.target) continue;
    if (find_weight && NamesWeight(column.name)) {
      if (roles.weight >= 0) {
        return Invalid("both ", table.Label(roles.weight), " and ", table.Label(i),
                       " could be the weights; ", kPickWeights);
      }
      roles.weight = i;
    }
    if (absl::EqualsIgnoreCase(column.name, "type") && !column.numeric) roles.direction = i;
  }
  return absl::OkStatus();
}

// Without a header: source, target, and perhaps a weight and a time.
absl::Status GuessWeight(const Table& table, bool konect, EdgeRoles& roles) {
  const std::vector<Table::Column>& columns = table.columns;
  if (columns.size() < 3 || roles.source > 1 || roles.target > 1) return absl::OkStatus();
  const Table::Column& third = columns[2];
  if (third.example.starts_with("{'")) {
    return Invalid(table.Place(0),
                   ": the edges' attributes are a Python dictionary; save them "
                   "with networkx.write_weighted_edgelist, or pass --weight-column none");
  }
  if (third.example == "{}" || LooksLikeDate(third.example)) return absl::OkStatus();
  if (!third.numeric) {
    if (columns[0].numeric && columns[1].numeric) return absl::OkStatus();  // a label
    return Invalid(table.Place(0), ": there is no header to tell which of the ", columns.size(),
                   " columns hold the edges; pass --source-column and --target-column");
  }
  if (columns.size() > 4 && !konect) {
    return Invalid(table.Place(0), ": there are ", columns.size(),
                   " columns and no header; save a matrix or an edge_index as .npy, or if each ",
                   "line is one edge, ", kPickWeights);
  }
  roles.weight = 2;
  roles.weight_guessed = !konect;
  if (columns.size() == 4 && !konect && ParseNumber(columns[3].example)) roles.expected_times = 3;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EdgeRoles> ChooseEdgeRoles(const Table& table, const EdgeOptions& options,
                                          bool konect) {
  if (table.columns.size() < 2) {
    return Invalid(
        "an edge list needs two columns, separated by commas, semicolons, tabs, bars or "
        "blanks, but this file has one");
  }
  EdgeRoles roles;
  const auto find = [&](std::string_view flag, const std::string& value) -> absl::StatusOr<int> {
    return value.empty() ? -1 : table.Find(flag, value);
  };
  TG_ASSIGN_OR_RETURN(roles.source, find("--source-column", options.source_column));
  TG_ASSIGN_OR_RETURN(roles.target, find("--target-column", options.target_column));
  if (options.weight_column != kNoColumn) {
    TG_ASSIGN_OR_RETURN(roles.weight, find("--weight-column", options.weight_column));
  }
  const bool ends_given = roles.source >= 0 && roles.target >= 0;
  const bool find_weight = options.weight_column.empty();

  if (table.has_header && table.columns[0].name != "0") {  // pandas' 0,1,2 names nothing
    if (!ends_given) TG_RETURN_IF_ERROR(ChooseEndsByName(table, roles));
    TG_RETURN_IF_ERROR(ChooseOthersByName(table, find_weight, roles));
  } else {
    for (int* end : {&roles.source, &roles.target}) {
      for (int i = 0; *end < 0 && i < std::ssize(table.columns); ++i) {
        if (i != roles.source && i != roles.target && i != roles.weight) *end = i;
      }
    }
    const bool only_words_left =
        ends_given && table.columns.size() > 2 && !table.columns[2].numeric;
    if (find_weight && !only_words_left) TG_RETURN_IF_ERROR(GuessWeight(table, konect, roles));
  }
  if (roles.source < 0 || roles.target < 0 || roles.source == roles.target ||
      roles.weight == roles.source || roles.weight == roles.target) {
    return Invalid("the sources, the targets and the weights each need a column of their own");
  }
  return roles;
}

std::vector<std::string> DescribeEdgeRoles(const Table& table, const EdgeRoles& roles,
                                           bool bipartite) {
  std::vector<std::string> lines = {
      "format: edge list in " + table.format,
      absl::StrCat(bipartite ? "users: " : "sources: ", table.Label(roles.source),
                   bipartite ? ", items: " : ", targets: ", table.Label(roles.target)),
      absl::StrCat("weights: ", roles.weight < 0 ? "none" : table.Label(roles.weight))};
  std::vector<std::string> unused;
  for (int i = 0; i < std::ssize(table.columns) && unused.size() < 12; ++i) {
    if (i != roles.source && i != roles.target && i != roles.weight && i != roles.direction) {
      unused.push_back(table.Label(i));
    }
  }
  if (!unused.empty()) lines.push_back("not used: " + absl::StrJoin(unused, ", "));
  return lines;
}

}  // namespace tilegraph::formats
