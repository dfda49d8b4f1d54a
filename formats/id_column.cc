#include "formats/id_column.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "common/status.h"
#include "formats/arrays/matrix.h"
#include "formats/arrays/parallel.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

using Integers = std::vector<int64_t>;

bool IsText(const IdColumn& column) { return std::holds_alternative<TextColumn>(column); }

void MakeText(std::span<IdColumn> columns, TextStore& store) {
  for (IdColumn& column : columns) {
    if (IsText(column)) continue;
    TextColumn text;
    for (const int64_t id : std::get<Integers>(column)) {
      text.push_back(store.emplace_back(std::to_string(id)));
    }
    column = std::move(text);
  }
}

// An integer, or one that went through a float: "7.0", "1e+05".
std::optional<int64_t> WholeNumber(std::string_view id) {
  if (const std::optional<int64_t> integer = ParseInteger(id)) return integer;
  if (id[0] == '+' || absl::ascii_isalpha(id[0]) || id.find_first_of(".+") == id.npos) return {};
  const std::optional<double> number = ParseNumber(id);
  if (!number || !(std::abs(*number) < 0x1p53) || *number != std::trunc(*number)) return {};
  // A spreadsheet shows a long id as 1.23457E+11, and saves it without its other digits.
  if (const size_t e = id.find('E'); e != id.npos && std::abs(*number) >= 1e11 && e < 13) return {};
  return static_cast<int64_t>(*number);
}

std::optional<std::vector<Integers>> AsWholeNumbers(std::span<const IdColumn> columns) {
  std::vector<Integers> converted;
  for (const IdColumn& column : columns) {
    converted.emplace_back();
    for (const std::string_view id : std::get<TextColumn>(column)) {
      const std::optional<int64_t> number = WholeNumber(id);
      if (!number) return std::nullopt;
      converted.back().push_back(*number);
    }
  }
  return converted;
}

absl::Status CheckCharacters(const Table& table, const TextColumn& ids) {
  const auto printable = [](char c) { return absl::ascii_isprint(c); };
  const auto control = [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; };
  for (size_t row = 0; row < ids.size(); ++row) {
    if (std::ranges::all_of(ids[row], printable)) continue;
    const char* problem = !IsUtf8(ids[row])                        ? "is not UTF-8; save it as that"
                          : std::ranges::any_of(ids[row], control) ? "has a control character"
                                                                   : nullptr;
    if (problem) return Invalid(table.Place(row), ": the id ", Quoted(ids[row]), " ", problem);
  }
  return absl::OkStatus();
}

// A row of units, a total or an "NA" would turn every id into text and add a node.
absl::Status CheckForStrays(const Table& table, std::span<const IdColumn> columns) {
  constexpr size_t kFewKinds = 3;
  const auto refuse = [&](size_t row, std::string_view id, std::string_view problem) {
    return Invalid(table.Place(row), ": the id ", Quoted(id), problem,
                   "; if it is meant as an id, pass --text-ids");
  };
  int64_t total = 0, strays = 0;
  std::set<std::string_view> kinds;
  std::pair<size_t, std::string_view> first(SIZE_MAX, "");
  bool only_numbers = true;
  for (const IdColumn& column : columns) {
    const TextColumn& ids = std::get<TextColumn>(column);
    total += std::ssize(ids);
    for (size_t row = 0; row < ids.size(); ++row) {
      const std::string_view id = ids[row];
      if (std::ranges::all_of(id, absl::ascii_isdigit) || WholeNumber(id)) continue;
      if (++strays == 1 || row < first.first) first = {row, id};
      if (kinds.size() <= kFewKinds) kinds.insert(id);
      only_numbers = only_numbers && ParseNumber(id) && id.find('.') != id.npos;
    }
    const std::string last = ids.empty() ? "" : absl::AsciiStrToLower(ids.back());
    if ((last == "total" || last == "totals" || last == "grand total") &&
        std::ranges::count(ids, ids.back()) == 1) {
      return refuse(ids.size() - 1, ids.back(), " looks like a row of totals");
    }
  }
  if (strays > 0 && only_numbers) {
    return refuse(first.first, first.second, " has a fraction or has lost digits");
  }
  if (strays > 0 && 2 * strays < total && (kinds.size() <= kFewKinds || 100 * strays < total)) {
    return refuse(first.first, first.second, " is text among integers");
  }
  return absl::OkStatus();
}

// Keys are copies, which hold short text in the map itself rather than far away in the file.
template <typename Id, typename Key>
absl::StatusOr<Numbering> Rank(std::span<const IdColumn> columns) {
  constexpr size_t kLookAhead = 16;  // the map of a large graph is not in the cache
  absl::flat_hash_map<Key, int32_t> arrival;
  Numbering numbering;
  for (const IdColumn& column : columns) {
    const auto& ids = std::get<std::vector<Id>>(column);
    auto& rows = numbering.rows.emplace_back(LargeVector<int32_t>(ids.size()));
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i + kLookAhead < ids.size()) arrival.prefetch(ids[i + kLookAhead]);
      rows[i] = arrival.try_emplace(ids[i], arrival.size()).first->second;
    }
    TG_RETURN_IF_ERROR(CheckExtent(arrival.size(), "nodes"));
  }

  std::vector<std::pair<Key, int32_t>> sorted(arrival.begin(), arrival.end());
  std::ranges::sort(sorted);
  std::vector<Key> names;
  std::vector<int32_t> rank(sorted.size());
  for (auto& [id, arrived] : sorted) {
    rank[arrived] = numbering.count++;
    names.push_back(std::move(id));
  }
  ParallelFor(std::ssize(columns), [&](int64_t column) {
    for (int32_t& row : numbering.rows[column]) row = rank[row];
  });
  numbering.names = std::move(names);
  return numbering;
}

}  // namespace

IdColumn ViewOf(const NodeIds& ids) {
  if (const auto* text = std::get_if<1>(&ids)) return TextColumn(text->begin(), text->end());
  return std::get<Integers>(ids);
}

NodeIds CopyOf(IdColumn ids) {
  if (const auto* text = std::get_if<TextColumn>(&ids)) {
    return std::vector<std::string>(text->begin(), text->end());
  }
  return std::get<Integers>(std::move(ids));
}

std::string ShowId(const NodeIds& ids, int64_t index) {
  return std::holds_alternative<Integers>(ids) ? IdText(ids, index) : Quoted(IdText(ids, index));
}

absl::Status SettleIds(const Table& table, std::span<IdColumn> columns, bool text_ids,
                       TextStore& store) {
  if (!text_ids && std::ranges::none_of(columns, IsText)) return absl::OkStatus();
  MakeText(columns, store);
  if (!text_ids) {
    if (std::optional<std::vector<Integers>> integers = AsWholeNumbers(columns)) {
      std::ranges::move(*integers, columns.begin());
      return absl::OkStatus();
    }
  }
  for (const IdColumn& column : columns) {
    TG_RETURN_IF_ERROR(CheckCharacters(table, std::get<TextColumn>(column)));
  }
  return text_ids ? absl::OkStatus() : CheckForStrays(table, columns);
}

absl::StatusOr<Numbering> NumberByRank(std::vector<IdColumn> columns) {
  if (std::ranges::none_of(columns, IsText)) return Rank<int64_t, int64_t>(columns);
  TextStore store;
  MakeText(columns, store);
  return Rank<std::string_view, std::string>(columns);
}

std::optional<IdRange> RangeOf(std::span<const IdColumn> columns) {
  if (std::ranges::any_of(columns, IsText)) return std::nullopt;
  IdRange range{INT64_MAX, INT64_MIN};
  for (const IdColumn& column : columns) {
    for (const int64_t id : std::get<Integers>(column)) {
      range = {std::min(range.lowest, id), std::max(range.highest, id)};
    }
  }
  return range.lowest <= range.highest ? range : IdRange{};
}

bool SuitRowNumbers(std::span<const IdColumn> columns) {
  const std::optional<IdRange> range = RangeOf(columns);
  if (!range || range->lowest < 0 || range->highest >= kMaxExtent) return false;
  int64_t ids = 0;
  for (const IdColumn& column : columns) ids += std::ssize(std::get<Integers>(column));
  int64_t wanted = (range->highest + 2) / 2;
  if (ids < wanted) return false;

  std::vector<bool> seen(range->highest + 1);
  for (const IdColumn& column : columns) {
    for (const int64_t id : std::get<Integers>(column)) {
      if (seen[id]) continue;
      seen[id] = true;
      if (--wanted == 0) return true;
    }
  }
  return wanted == 0;
}

Numbering NumberByValue(std::vector<IdColumn> columns, int64_t first, int32_t count) {
  Numbering numbering{.count = count};
  numbering.rows.resize(columns.size());
  ParallelFor(std::ssize(columns), [&](int64_t column) {
    const Integers ids = std::get<Integers>(std::move(columns[column]));
    numbering.rows[column] = LargeVector<int32_t>(ids.size());
    std::ranges::transform(ids, numbering.rows[column].begin(),
                           [first](int64_t id) { return static_cast<int32_t>(id - first); });
  });
  if (first != 0) {
    Integers names(count);
    std::iota(names.begin(), names.end(), first);
    numbering.names = std::move(names);
  }
  return numbering;
}

}  // namespace tilegraph::formats
