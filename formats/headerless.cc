#include "formats/headerless.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "common/status.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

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

}  // namespace

absl::Status CheckForSizeLine(const Table& table, const Table::Cells& cells) {
  const auto* sources = std::get_if<0>(&cells.ids[0]);
  const auto* targets = std::get_if<0>(&cells.ids[1]);
  if (!sources || !targets || cells.rows < 4 || table.columns.size() > 3) return absl::OkStatus();

  const bool market = table.columns.size() == 3;
  const int64_t rows = sources->front(), cols = market ? targets->front() : rows;
  const auto entries = market ? ParseInteger(table.columns[2].example) : targets->front();
  const auto others_fit = [&](std::span<const int64_t> ids, int64_t count) {
    const auto [lowest, highest] = std::ranges::minmax(ids.subspan(1));
    return lowest >= (market ? 1 : 0) && highest <= count - (lowest == 0);
  };
  if (entries != cells.rows - 1 || !others_fit(*sources, rows) || !others_fit(*targets, cols)) {
    return absl::OkStatus();
  }
  return Invalid(table.Place(0), ": this looks like ",
                 market ? "the size line of a Matrix Market file without its banner; add the banner"
                        : "the numbers of nodes and edges; pass --header to skip it",
                 ", or pass --no-header if it is an edge");
}

absl::Status CheckForLineNumbers(std::span<const IdColumn> ends, const Array& third) {
  constexpr int64_t kFewestLines = 20;
  constexpr double kLargestRating = 10;
  const auto* first = std::get_if<0>(&ends[0]);
  const auto* second = std::get_if<0>(&ends[1]);
  const std::span values = third.elements<double>();
  const int64_t lines = std::ssize(values);
  if (!first || !second || lines < kFewestLines) return absl::OkStatus();

  const bool counts = std::ranges::equal(*first, std::views::iota(int64_t{0}, lines));
  const auto whole = [](double value) { return value == std::trunc(value); };
  // A path, a ring and a star have a line for each node too, but their other ends are in order.
  if (!counts || std::is_sorted(second->begin(), second->end() - 1) ||
      !std::ranges::all_of(values, whole) || std::ranges::max(values) <= kLargestRating) {
    return absl::OkStatus();
  }
  return Invalid(
      "column 1 counts the lines, like pandas' index; pass --source-column 2 --target-column 3, or "
      "--weight-column 3 if it holds the sources");
}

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

}  // namespace tilegraph::formats
