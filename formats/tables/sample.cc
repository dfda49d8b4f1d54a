#include "formats/tables/sample.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "formats/tables/row_scanner.h"

namespace tilegraph::formats {
namespace {

constexpr size_t kSampleRows = 200;
constexpr size_t kSampleBytes = 1 << 20;  // for wide tables, which get at least kTitleRows rows

}  // namespace

Sample TakeSample(std::string_view text, char separator, std::string_view comment_marks) {
  Sample sample{separator};
  std::map<size_t, size_t> rows_by_cells;
  RowScanner scanner(text, separator, comment_marks, sample.unescaped);
  for (size_t bytes = 0; sample.rows.size() < (bytes > kSampleBytes ? kTitleRows : kSampleRows);) {
    if (!scanner.Next()) break;
    if (scanner.comment()) {
      if (sample.rows.empty()) sample.comments.push_back(scanner.row());
      continue;
    }
    if (scanner.bad_quote() && !sample.rows.empty()) break;  // reported when it is read
    bytes += scanner.row().size();
    Row row{scanner.row(), {scanner.fields().begin(), scanner.fields().end()}};
    row.used = row.cells.size();
    while (row.used > 0 && row.cells[row.used - 1].empty()) --row.used;
    if (const size_t alike = ++rows_by_cells[row.cells.size()]; alike >= sample.usual_rows) {
      sample.usual_rows = alike;
      sample.usual_cells = row.cells.size();
    }
    sample.rows.push_back(std::move(row));
  }
  for (const Row& row : sample.rows) {
    if (row.cells.size() == sample.usual_cells) sample.width = std::max(sample.width, row.used);
  }
  return sample;
}

bool IsNumber(std::string_view cell) { return ParseNumber(cell) || ParseDecimalComma(cell); }

bool AllNumbers(const Row& row) {
  return row.used > 0 && std::ranges::all_of(std::span(row.cells).first(row.used), IsNumber);
}

bool LooksNumeric(std::string_view cell) {
  return IsNumber(cell) || absl::EqualsIgnoreCase(cell, "true") ||
         absl::EqualsIgnoreCase(cell, "false") ||
         (std::ranges::any_of(cell, absl::ascii_isdigit) &&
          std::ranges::none_of(cell, absl::ascii_isalpha));
}

Sample ChooseSeparator(std::string_view text, std::string_view comment_marks) {
  std::optional<Sample> best;
  for (const char separator : {'\t', ';', ',', '|', kBlanks}) {
    Sample sample = TakeSample(text, separator, comment_marks);
    const size_t split =
        std::ranges::count_if(sample.tail(), [](const Row& row) { return row.cells.size() > 1; });
    const bool splits = sample.usual_cells > 1 && 2 * split >= sample.tail().size();
    const auto plain = [&](const Row& row) { return row.used == sample.width && AllNumbers(row); };
    if (splits && sample.width > 1 && std::ranges::all_of(sample.tail(), plain)) return sample;
    const bool better = splits && (!best || sample.usual_rows > best->usual_rows);
    // Blanks are the last resort, since text may have them inside.
    if (separator == kBlanks ? !best : better) best = std::move(sample);
  }
  return *std::move(best);
}

}  // namespace tilegraph::formats
