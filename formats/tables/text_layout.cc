#include "formats/tables/text_layout.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/status.h"
#include "formats/tables/header_search.h"
#include "formats/tables/sample.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

// `(3, 17)` would otherwise give the ids "(3" and "17)".
bool IsMarkup(std::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  const size_t inside = line.find_first_not_of("([{");
  if (inside == 0) return line.starts_with("<?xml");
  return inside == line.npos || line[inside] == '"' || line[inside] == '\'' ||
         (absl::ascii_isdigit(line[inside]) && line.find(',') < line.find_first_of(")]}"));
}

std::string_view WithoutMarks(std::string_view comment, std::string_view marks) {
  comment = absl::StripAsciiWhitespace(comment);
  comment.remove_prefix(std::min(comment.find_first_not_of(marks), comment.size()));
  return absl::StripAsciiWhitespace(comment);
}

// SNAP and numpy.savetxt put the header in a comment: "# FromNodeId ToNodeId".
std::vector<std::string> NamesInComment(std::string_view comment, const Sample& sample,
                                        const TableKind& kind) {
  const Sample split = TakeSample(comment, sample.separator, "");
  if (split.rows.empty() || split.width != sample.width) return {};
  const std::span cells = std::span(split.rows[0].cells).first(split.width);
  const std::span leading = cells.first(std::min<size_t>(cells.size(), 2 + cells[0].empty()));
  if (kind.evidence(leading) != Evidence::kStrong) return {};
  return {cells.begin(), cells.end()};
}

// "1,234" alone could have a thousands separator, so it takes a number such as "1,5" to tell.
bool ShowsDecimalComma(std::string_view cell) {
  const size_t comma = cell.find(',');
  if (comma == cell.npos || !ParseDecimalComma(cell)) return false;
  const std::string_view whole = cell.substr(0, comma).substr(cell[0] == '-');
  return cell.size() - comma != 4 || whole.size() > 3 || whole == "0";
}

void DescribeColumns(const Sample& sample, TextLayout& layout) {
  bool commas = false, points = false;
  for (const Row& row : sample.rows) {
    if (row.text.data() < layout.body.data()) continue;
    for (size_t i = 0; i < std::min(row.used, layout.columns.size()); ++i) {
      const std::string_view cell = row.cells[i];
      Table::Column& column = layout.columns[i];
      if (column.example.empty()) column.example = cell;
      column.numeric = column.numeric || LooksNumeric(cell);
      commas = commas || ShowsDecimalComma(cell);
      points = points || (cell.find('.') != cell.npos && ParseNumber(cell));
    }
  }
  layout.decimal_comma = commas && !points;
}

}  // namespace

absl::StatusOr<TextLayout> FindLayout(std::string_view text, const TableKind& kind,
                                      const TableOptions& options) {
  TextLayout layout{.comment_marks = options.comment.value_or("#%"), .body = text};
  if (layout.comment_marks == "none") layout.comment_marks.clear();
  const Sample sample = kind.one_column ? TakeSample(text, '\n', layout.comment_marks)
                                        : ChooseSeparator(text, layout.comment_marks);
  if (sample.width == 0) {
    return Invalid(sample.comments.empty() ? "the file is empty"
                                           : "the file holds only comments (see --comment)");
  }
  if (IsMarkup(sample.rows[0].text)) {
    return Invalid(LineAt(text, sample.rows[0].text),
                   ": this is JSON, XML or a Python list, not a table; save it as CSV");
  }
  layout.separator = sample.separator;
  for (const std::string_view comment : sample.comments) {
    layout.comments.emplace_back(WithoutMarks(comment, layout.comment_marks));
  }

  TG_ASSIGN_OR_RETURN(const Heading heading, FindHeading(text, sample, kind, options.header));
  std::vector<std::string> names;
  if (const Row* header = heading.header) {
    const size_t width = header->cells.size() == sample.usual_cells ? sample.width : header->used;
    names.assign(header->cells.begin(), header->cells.begin() + width);
    layout.body = {header->text.end(), text.end()};
  } else if (const Row* title = heading.end_of_title) {
    layout.body = {title->text.end(), text.end()};
  } else if (options.header != false) {
    for (size_t i = layout.comments.size(); i > 0 && names.empty(); --i) {
      names = NamesInComment(layout.comments[i - 1], sample, kind);
    }
    if (!names.empty()) layout.body = {sample.rows[0].text.begin(), text.end()};
  }
  layout.has_header = !names.empty();
  if (names.empty()) names.resize(sample.width);
  for (std::string& name : names) layout.columns.push_back({std::move(name)});
  DescribeColumns(sample, layout);
  return layout;
}

}  // namespace tilegraph::formats
