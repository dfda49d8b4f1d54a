#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The first rows of a text table, from which its layout is found.

namespace tilegraph::formats {

// The most rows that may stand above the header.
inline constexpr size_t kTitleRows = 30;

struct Row {
  std::string_view text;
  std::vector<std::string_view> cells;
  size_t used = 0;  // cells up to the last that is not empty
};

// The first rows, as one separator splits them.
struct Sample {
  char separator;
  std::deque<std::string> unescaped;
  std::vector<std::string_view> comments;
  std::vector<Row> rows;
  size_t usual_cells = 0;
  size_t usual_rows = 0;  // those with that many cells
  size_t width = 0;       // the cells that they use

  // The rows that are least likely to be a title or a header.
  std::span<const Row> tail() const { return std::span(rows).subspan(rows.size() / 2); }
};

Sample TakeSample(std::string_view text, char separator, std::string_view comment_marks);

// The sample of the first separator that gives nothing but numbers, or else of the one that splits
// most rows alike.
Sample ChooseSeparator(std::string_view text, std::string_view comment_marks);

bool IsNumber(std::string_view cell);
bool AllNumbers(const Row& row);

// Generous, so that "$1,200" is reported as a bad number and not passed over as a word.
bool LooksNumeric(std::string_view cell);

}  // namespace tilegraph::formats
