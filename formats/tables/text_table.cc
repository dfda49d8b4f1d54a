#include "formats/tables/text_table.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <list>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/large_vector.h"
#include "common/parallel.h"
#include "common/status.h"
#include "formats/tables/row_scanner.h"
#include "formats/tables/text_layout.h"

namespace tilegraph::formats {
namespace {

std::string_view SeparatorsName(char separator) {
  switch (separator) {
    case ',':
      return "commas";
    case ';':
      return "semicolons";
    case '\t':
      return "tabs";
    case '|':
      return "bars";
    default:
      return "blanks";
  }
}

std::string FormatName(const TextLayout& layout) {
  return absl::StrCat("text separated by ", SeparatorsName(layout.separator),
                      layout.has_header ? ", with a" : ", without", " header",
                      layout.decimal_comma ? ", with decimal commas" : "");
}

// The columns being filled. Each chunk has room for as many rows as it has lines.
template <typename Id, typename Number>
struct Columns {
  Columns(const Table::Selection& selection, int64_t rows)
      : ids(selection.ids.size()),
        words(selection.words.size(), TextColumn(selection.words.empty() ? 0 : rows)),
        width(std::ssize(selection.numbers)) {
    for (std::vector<Id>& column : ids) column = LargeVector<Id>(rows);
    numbers = LargeVector<Number>(rows * width);
  }

  // Calls `visit` with each vector and its elements per row.
  void ForEach(auto visit) {
    for (std::vector<Id>& column : ids) visit(column, 1);
    for (TextColumn& column : words) visit(column, 1);
    visit(numbers, width);
  }

  std::vector<std::vector<Id>> ids;
  std::vector<TextColumn> words;
  std::vector<Number> numbers;
  int64_t width;
};

// One task's chunk, and what came of it.
struct Part {
  std::string_view text;
  int64_t first_row = 0;
  int64_t room = 0;  // the most rows that it can hold
  int64_t rows = 0;
  bool scanned = false;
  std::deque<std::string> unescaped;

  // Why it stopped early, if it did.
  std::string_view bad_row;
  std::string problem;
  bool bad_quote = false;
  bool ids_are_text = false;
};

int64_t CountLines(std::string_view text) {
  uint32_t ends = 0;  // narrow, so that the loop is vectorised
  int64_t lines = !text.ends_with('\n');
  for (; text.size() >= 64; text.remove_prefix(64), lines += std::exchange(ends, 0)) {
    for (int i = 0; i < 64; ++i) ends += text[i] == '\n';
  }
  return lines + std::ranges::count(text, '\n');
}

std::vector<Part> MakeParts(std::span<const std::string_view> chunks, size_t columns) {
  std::vector<Part> parts(chunks.size());
  ParallelFor(std::ssize(chunks), [&](int64_t i) {
    parts[i].text = chunks[i];
    parts[i].room = std::min<int64_t>(CountLines(chunks[i]), chunks[i].size() / columns + 1);
  });
  for (size_t i = 1; i < parts.size(); ++i) {
    parts[i].first_row = parts[i - 1].first_row + parts[i - 1].room;
  }
  return parts;
}

class TextTable final : public Table {
 public:
  TextTable(Bytes text, TextLayout layout, TableOptions options)
      : text_(std::move(text)), layout_(std::move(layout)), options_(std::move(options)) {
    format = FormatName(layout_);
    columns = std::move(layout_.columns);
    comments = std::move(layout_.comments);
    has_header = layout_.has_header;
    blank_separated = layout_.separator == kBlanks || layout_.separator == '\t';
  }

  absl::StatusOr<Cells> Read(const Selection& selection) override {
    const std::vector<std::string_view> chunks = SplitIntoChunks(layout_.body);
    const auto integer = [&](int i) { return ParseInteger(columns[i].example).has_value(); };
    return Read(selection, chunks,
                options_.text_ids || !std::ranges::all_of(selection.ids, integer));
  }

  std::string Place(int64_t row) const override {
    std::deque<std::string> unescaped;
    RowScanner scanner(layout_.body, layout_.separator, layout_.comment_marks, unescaped);
    while (scanner.Next()) {
      if (!scanner.comment() && !RepeatsHeader(scanner.fields()) && row-- == 0) break;
    }
    return LineAt(text_.view(), scanner.row());
  }

 private:
  absl::StatusOr<Cells> Read(const Selection& selection, std::span<const std::string_view> chunks,
                             bool text_ids) {
    if (text_ids) {
      return selection.single_precision ? ReadAs<std::string_view, float>(selection, chunks)
                                        : ReadAs<std::string_view, double>(selection, chunks);
    }
    return selection.single_precision ? ReadAs<int64_t, float>(selection, chunks)
                                      : ReadAs<int64_t, double>(selection, chunks);
  }

  // Starts again if an id turns out not to be an integer, or a chunk to end inside quotes.
  template <typename Id, typename Number>
  absl::StatusOr<Cells> ReadAs(const Selection& selection,
                               std::span<const std::string_view> chunks) {
    std::vector<Part> parts = MakeParts(chunks, columns.size());
    const int64_t room = parts.empty() ? 0 : parts.back().first_row + parts.back().room;
    auto out = std::make_unique<Columns<Id, Number>>(selection, room);
    std::atomic<bool> stopped = false;
    ParallelFor(std::ssize(parts), [&](int64_t i) {
      if (!stopped && !Scan(selection, parts[i], *out)) stopped = true;
    });
    Cells cells;
    for (Part& part : parts) {
      if (!part.scanned) Scan(selection, part, *out);  // a later one stopped first
      if (part.ids_are_text || (part.bad_quote && parts.size() > 1)) {
        out.reset();
        return part.ids_are_text ? Read(selection, chunks, /*text_ids=*/true)
                                 : ReadAs<Id, Number>(selection, {&layout_.body, 1});
      }
      if (!part.bad_row.empty()) {
        return Invalid(LineAt(text_.view(), part.bad_row), ": ", part.problem);
      }
      if (part.first_row != cells.rows) {  // close the gap that comments and blank lines left
        out->ForEach([&](auto& column, int64_t width) {
          const auto first = column.begin() + part.first_row * width;
          std::copy(first, first + part.rows * width, column.begin() + cells.rows * width);
        });
      }
      cells.rows += part.rows;
      if (!part.unescaped.empty()) unescaped_.push_back(std::move(part.unescaped));
    }
    out->ForEach([&](auto& column, int64_t width) { column.resize(cells.rows * width); });
    for (std::vector<Id>& ids : out->ids) cells.ids.emplace_back(std::move(ids));
    cells.words = std::move(out->words);
    cells.numbers = Array::Of(std::move(out->numbers), {cells.rows, out->width});
    return cells;
  }

  template <typename Id, typename Number>
  bool Scan(const Selection& selection, Part& part, Columns<Id, Number>& out) const {
    constexpr bool kTextIds = std::is_same_v<Id, std::string_view>;
    RowScanner scanner(part.text, layout_.separator, layout_.comment_marks, part.unescaped);
    const auto stop = [&](const auto&... problem) {
      part.bad_row = scanner.row();
      part.problem = absl::StrCat(problem...);
      return false;
    };
    part.scanned = true;

    int64_t row = part.first_row;
    while (scanner.Next()) {
      if (scanner.comment()) {
        if (!kTextIds || !CouldBeRow(scanner.row())) continue;
        return stop("this could be a comment or begin with an id; pass --comment '",
                    scanner.row().substr(0, 1), "' or --comment none");
      }
      const std::span<const std::string_view> fields = scanner.fields();
      if (scanner.bad_quote()) {
        part.bad_quote = true;
        return stop("a quote is not closed, or is followed by more of its field");
      }
      if (!FitsWidth(fields)) {
        return stop("expected ", columns.size(), " columns, but ",
                    Quoted(absl::StripAsciiWhitespace(scanner.row())), " has ", fields.size());
      }
      if (RepeatsHeader(fields)) continue;

      for (size_t i = 0; i < selection.ids.size(); ++i) {
        const std::string_view id = fields[selection.ids[i]];
        if (id.empty()) return stop(Label(selection.ids[i]), " is empty");
        if constexpr (kTextIds) {
          out.ids[i][row] = id[0] == '\'' && IsFormula(id) ? id.substr(1) : id;
        } else {
          const std::optional<int64_t> integer = ParseInteger(id);
          if (!integer) {
            part.ids_are_text = true;
            return false;
          }
          out.ids[i][row] = *integer;
        }
      }
      for (size_t i = 0; i < selection.words.size(); ++i) {
        out.words[i][row] = fields[selection.words[i]];
      }
      Number* numbers = out.numbers.data() + row * out.width;
      for (const int column : selection.numbers) {
        const std::string_view cell = fields[column];
        const std::optional<double> number = ParseCell(cell);
        if (!number || std::isnan(*number)) return stop(Label(column), WhyNoNumber(cell));
        *numbers++ = static_cast<Number>(*number);
      }
      ++row;
    }
    part.rows = row - part.first_row;
    return true;
  }

  bool FitsWidth(std::span<const std::string_view> fields) const {
    return fields.size() >= columns.size() &&
           std::ranges::all_of(fields.subspan(columns.size()), &std::string_view::empty);
  }

  // As in files that were joined with cat. Names that are numbers could be values, and stay.
  bool RepeatsHeader(std::span<const std::string_view> fields) const {
    return has_header && fields[0] == columns[0].name && !ParseNumber(fields[0]) &&
           FitsWidth(fields) &&
           std::ranges::equal(fields.first(columns.size()), columns, {}, {}, &Column::name);
  }

  // "#python,#rust"
  bool CouldBeRow(std::string_view comment) const {
    if (options_.comment || comment.size() < 2 || IsBlank(comment[0]) ||
        absl::ascii_isspace(comment[1])) {
      return false;
    }
    std::deque<std::string> unescaped;
    RowScanner scanner(comment, layout_.separator, "", unescaped);
    return scanner.Next() && FitsWidth(scanner.fields());
  }

  std::optional<double> ParseCell(std::string_view cell) const {
    if (auto number = layout_.decimal_comma ? ParseDecimalComma(cell) : ParseNumber(cell)) {
      return number;
    }
    if (absl::EqualsIgnoreCase(cell, "true")) return 1;
    if (absl::EqualsIgnoreCase(cell, "false")) return 0;
    return std::nullopt;
  }

  static std::string WhyNoNumber(std::string_view cell) {
    if (cell.empty()) return " is empty";
    const bool marks = cell.find_first_of(",.") != cell.npos && absl::ascii_isdigit(cell.back());
    return absl::StrCat(" holds ", Quoted(cell), ", which is not a number",
                        marks ? "; write numbers as 1234.5, without thousands separators" : "");
  }

  const Bytes text_;
  TextLayout layout_;
  const TableOptions options_;
  std::list<std::deque<std::string>> unescaped_;  // the ids that are not in the text as they are
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(Bytes text, const TableKind& kind,
                                                     const TableOptions& options) {
  TG_ASSIGN_OR_RETURN(TextLayout layout, FindLayout(text.view(), kind, options));
  return std::make_unique<TextTable>(std::move(text), std::move(layout), options);
}

}  // namespace tilegraph::formats
