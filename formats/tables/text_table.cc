#include "formats/tables/text_table.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <list>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/status.h"
#include "formats/arrays/parallel.h"
#include "formats/tables/row_scanner.h"
#include "formats/tables/text_layout.h"

namespace tilegraph::formats {
namespace {

std::string FormatName(const TextLayout& layout) {
  const char* separators = layout.separator == ','    ? "commas"
                           : layout.separator == ';'  ? "semicolons"
                           : layout.separator == '\t' ? "tabs"
                           : layout.separator == '|'  ? "bars"
                                                      : "blanks";
  return absl::StrCat("text separated by ", separators,
                      layout.has_header ? ", with a" : ", without", " header",
                      layout.decimal_comma ? ", with decimal commas" : "");
}

// What one task read from its chunk.
template <typename Id, typename Number>
struct Part {
  int64_t rows = 0;
  std::vector<std::vector<Id>> ids;
  std::vector<TextColumn> words;
  std::vector<Number> numbers;
  std::deque<std::string> unescaped;

  // Why it stopped early, if it did.
  std::string_view bad_row;
  std::string problem;
  bool bad_quote = false;
  bool ids_are_text = false;
};

// Joins the vector that `select` finds in each part, and frees those.
auto Concatenate(auto& parts, auto select) {
  std::vector<size_t> starts = {0};
  for (auto& part : parts) starts.push_back(starts.back() + select(part).size());
  using Vector = std::remove_reference_t<decltype(select(parts[0]))>;
  Vector whole = LargeVector<typename Vector::value_type>(starts.back());
  ParallelFor(std::ssize(parts), [&](int64_t i) {
    const Vector piece = std::move(select(parts[i]));
    std::ranges::copy(piece, whole.begin() + starts[i]);
  });
  return whole;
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
    return selection.single_precision ? ReadAs<int64_t, float>(selection, chunks)
                                      : ReadAs<int64_t, double>(selection, chunks);
  }

  std::string Place(int64_t row) const override {
    std::deque<std::string> unescaped;
    RowScanner scanner(layout_.body, layout_.separator, layout_.comment_marks, unescaped);
    while (scanner.Next() && (scanner.comment() || RepeatsHeader(scanner.fields()) || row-- > 0)) {
    }
    return LineAt(text_.view(), scanner.row().data());
  }

 private:
  // Hopes for integer ids, and for chunks that do not begin inside quotes, and starts again where
  // either turns out wrong.
  template <typename Id, typename Number>
  absl::StatusOr<Cells> ReadAs(const Selection& selection,
                               std::span<const std::string_view> chunks) {
    std::vector<Part<Id, Number>> parts(chunks.size());
    std::atomic<bool> stopped = false;
    ParallelFor(std::ssize(chunks), [&](int64_t i) {
      if (!stopped && !Scan(chunks[i], selection, parts[i])) stopped = true;
    });
    for (size_t i = 0; stopped; ++i) {
      // A chunk may have been passed over because a later one stopped first.
      if (parts[i].bad_row.empty() && parts[i].rows == 0) Scan(chunks[i], selection, parts[i]);
      const Part<Id, Number>& part = parts[i];
      if (part.ids_are_text) {
        parts.clear();
        return ReadAs<std::string_view, Number>(selection, chunks);
      }
      if (part.bad_quote && chunks.size() > 1) {
        parts.clear();
        return ReadAs<Id, Number>(selection, {&layout_.body, 1});
      }
      if (!part.bad_row.empty()) {
        return Invalid(LineAt(text_.view(), part.bad_row.data()), ": ", part.problem);
      }
    }

    Cells cells;
    for (Part<Id, Number>& part : parts) {
      cells.rows += part.rows;
      if (!part.unescaped.empty()) unescaped_.push_back(std::move(part.unescaped));
    }
    for (size_t i = 0; i < selection.ids.size(); ++i) {
      cells.ids.emplace_back(Concatenate(parts, [i](auto& part) -> auto& { return part.ids[i]; }));
    }
    for (size_t i = 0; i < selection.words.size(); ++i) {
      cells.words.push_back(Concatenate(parts, [i](auto& part) -> auto& { return part.words[i]; }));
    }
    cells.numbers = Array::Of(Concatenate(parts, [](auto& part) -> auto& { return part.numbers; }),
                              {cells.rows, std::ssize(selection.numbers)});
    return cells;
  }

  template <typename Id, typename Number>
  bool Scan(std::string_view chunk, const Selection& selection, Part<Id, Number>& part) const {
    constexpr bool kTextIds = std::is_same_v<Id, std::string_view>;
    RowScanner scanner(chunk, layout_.separator, layout_.comment_marks, part.unescaped);
    const auto stop = [&](const auto&... problem) {
      part.bad_row = scanner.row();
      part.problem = absl::StrCat(problem...);
      return false;
    };
    part.ids.resize(selection.ids.size());
    part.words.resize(selection.words.size());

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
          part.ids[i].push_back(id.substr(id[0] == '\'' && IsFormula(id)));
        } else {
          const std::optional<int64_t> integer = ParseInteger(id);
          part.ids_are_text = !integer || options_.text_ids;
          if (part.ids_are_text) return stop("");
          part.ids[i].push_back(*integer);
        }
      }
      for (size_t i = 0; i < selection.words.size(); ++i) {
        part.words[i].push_back(fields[selection.words[i]]);
      }
      for (const int column : selection.numbers) {
        const std::string_view cell = fields[column];
        const std::optional<double> number = ParseCell(cell);
        if (!number || std::isnan(*number)) return stop(Label(column), WhyNoNumber(cell));
        part.numbers.push_back(static_cast<Number>(*number));
      }
      ++part.rows;
    }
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
