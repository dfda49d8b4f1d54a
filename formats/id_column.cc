#include "formats/id_column.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "common/parallel.h"
#include "common/status.h"
#include "formats/column_names.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

using Integers = std::vector<int64_t>;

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
  const auto problem = [&](std::string_view id) -> const char* {
    if (std::ranges::all_of(id, printable)) return nullptr;
    if (!IsUtf8(id)) return "is not UTF-8; save it as that";
    return std::ranges::any_of(id, control) ? "has a control character" : nullptr;
  };
  std::atomic<bool> found = false;
  ParallelFor(std::ssize(ids), 1 << 18, [&](int64_t begin, int64_t end) {
    if (std::any_of(ids.begin() + begin, ids.begin() + end, problem)) found = true;
  });
  if (!found) return absl::OkStatus();
  const auto bad = std::ranges::find_if(ids, problem);
  return Invalid(table.Place(bad - ids.begin()), ": the id ", Quoted(*bad), " ", problem(*bad));
}

absl::Status Suspect(const Table& table, size_t row, std::string_view id, std::string_view why) {
  return Invalid(table.Place(row), ": the id ", Quoted(id), why,
                 "; if it is meant as an id, pass --text-ids");
}

absl::Status CheckForTotals(const Table& table, const TextColumn& ids) {
  const std::string last = ids.empty() ? "" : absl::AsciiStrToLower(ids.back());
  const bool total = last == "total" || last == "totals" || last == "grand total";
  if (!total || std::ranges::count(ids, ids.back()) > 1) return absl::OkStatus();
  return Suspect(table, ids.size() - 1, ids.back(), " looks like a row of totals");
}

// A stray is an id that is no whole number. A row of units or an "NA" would turn every id into text
// and add a node, so strays are refused if they are rare, or if all of them are fractions.
absl::Status CheckForStrays(const Table& table, std::span<const IdColumn> columns) {
  constexpr size_t kFewKinds = 3;
  const int64_t total = std::ssize(columns) * std::ssize(std::get<TextColumn>(columns[0]));
  int64_t strays = 0;
  std::set<std::string_view> kinds;
  size_t first_row = SIZE_MAX;
  std::string_view first;
  bool all_fractions = true;
  for (const IdColumn& column : columns) {
    const TextColumn& ids = std::get<TextColumn>(column);
    for (size_t row = 0; row < ids.size(); ++row) {
      const std::string_view id = ids[row];
      if (std::ranges::all_of(id, absl::ascii_isdigit) || WholeNumber(id)) continue;
      ++strays;
      if (row < first_row) std::tie(first_row, first) = std::pair(row, id);
      if (kinds.size() <= kFewKinds) kinds.insert(id);
      all_fractions = all_fractions && ParseNumber(id) && id.find('.') != id.npos;
      const bool rare = 2 * strays < total && (kinds.size() <= kFewKinds || 100 * strays < total);
      if (!all_fractions && !rare) return absl::OkStatus();
    }
  }
  if (strays == 0) return absl::OkStatus();
  return Suspect(table, first_row, first,
                 all_fractions ? " has a fraction or has lost digits" : " is text among integers");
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

std::vector<int> ColumnsNamedAsIds(const Table& table) {
  std::vector<int> found;
  for (const auto names_id : {NamesNode, NamesSomeId}) {
    for (int i = 0; i < std::ssize(table.columns); ++i) {
      if (names_id(table.columns[i].name)) found.push_back(i);
    }
    if (!found.empty()) break;
  }
  return found;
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
    if (!text_ids) TG_RETURN_IF_ERROR(CheckForTotals(table, std::get<TextColumn>(column)));
  }
  return text_ids ? absl::OkStatus() : CheckForStrays(table, columns);
}

}  // namespace tilegraph::formats
