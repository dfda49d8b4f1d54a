#include "formats/tables/text_layout.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/status.h"
#include "formats/tables/row_scanner.h"

namespace tilegraph::formats {
namespace {

constexpr size_t kSampleRows = 200;
constexpr size_t kSampleBytes = 1 << 20;  // for wide tables, which get at least kTitleRows rows
constexpr size_t kTitleRows = 30;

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

// Generous, so that "$1,200" is reported as a bad number and not passed over as a word.
bool LooksNumeric(std::string_view cell) {
  return IsNumber(cell) || absl::EqualsIgnoreCase(cell, "true") ||
         absl::EqualsIgnoreCase(cell, "false") ||
         (std::ranges::any_of(cell, absl::ascii_isdigit) &&
          std::ranges::none_of(cell, absl::ascii_isalpha));
}

// The first separator that gives nothing but numbers; else the one that splits most rows alike.
// Blanks come last, since text may have them inside.
Sample ChooseSeparator(std::string_view text, std::string_view comment_marks) {
  std::optional<Sample> best;
  for (const char separator : {'\t', ';', ',', '|', kBlanks}) {
    Sample sample = TakeSample(text, separator, comment_marks);
    const size_t split =
        std::ranges::count_if(sample.tail(), [](const Row& row) { return row.cells.size() > 1; });
    const bool splits = sample.usual_cells > 1 && 2 * split >= sample.tail().size();
    const auto plain = [&](const Row& row) { return row.used == sample.width && AllNumbers(row); };
    if (splits && sample.width > 1 && std::ranges::all_of(sample.tail(), plain)) return sample;
    if (separator == kBlanks ? !best : splits && (!best || sample.usual_rows > best->usual_rows)) {
      best = std::move(sample);
    }
  }
  return *std::move(best);
}

// Decides which row, if any, is the header, and where the values begin.
class HeaderSearch {
 public:
  HeaderSearch(std::string_view text, const Sample& sample, const TableKind& kind)
      : text_(text), sample_(sample), rows_(sample.rows), kind_(kind) {
    for (size_t column = 0; column < sample.width; ++column) {
      const size_t numbers = std::ranges::count_if(sample.tail(), [&](const Row& row) {
        return column < row.cells.size() && LooksNumeric(row.cells[column]);
      });
      if (2 * numbers >= sample.tail().size()) numeric_.push_back(column);
    }
    // Without numbers, values cannot be told from names, and only the first full row can be either.
    const auto holds_values = [&](const Row& row) {
      return numeric_.empty() ? Full(row)
                              : row.cells.size() >= sample.width && Numbers(row) == numeric_.size();
    };
    first_ = std::ranges::find_if(rows_, holds_values) - rows_.begin();
    if (first_ == rows_.size()) first_ = 0;
  }

  absl::StatusOr<const Row*> Header(std::optional<bool> stated) {
    if (stated == false) return nullptr;
    if (const Row* known = ByKnownNames()) return known;
    if (const Row* words = AboveNumbers()) return words;
    if (stated == true) return &*std::ranges::find(rows_, sample_.usual_cells, CellCount);
    return numeric_.empty() ? AmongWords() : Numbered();
  }

  // Without a header, a title counts as one only if a blank line sets it apart. Any other line is
  // read as a row, and so is reported if it does not fit.
  const Row* EndOfTitle() const {
    const Row* end = nullptr;
    for (size_t i = 0; i < first_ && !AllNumbers(rows_[i]) && !Full(rows_[i]); ++i) {
      if (Apart(i) || rows_[i].text.starts_with("sep=")) end = &rows_[i];
    }
    return end;
  }

 private:
  static size_t CellCount(const Row& row) { return row.cells.size(); }
  bool Full(const Row& row) const {
    return row.used == sample_.width ||
           (row.cells.size() == sample_.usual_cells && 2 * row.used > sample_.width);
  }
  bool AllNamed(const Row& row) const {
    const auto named = [](std::string_view cell) { return !cell.empty() && cell != "-"; };
    return row.used == sample_.width && std::ranges::count_if(row.cells, named) == row.used;
  }
  bool Apart(size_t row) const { return rows_[row].text.end() != rows_[row + 1].text.begin(); }
  size_t Numbers(const Row& row) const {
    return std::ranges::count_if(numeric_, [&](size_t column) {
      return column < row.cells.size() && LooksNumeric(row.cells[column]);
    });
  }

  // Whether one of the row's first two cells comes up again as a whole cell, as node ids do.
  bool Recurs(const Row& row) const {
    const std::string_view below(row.text.end(), text_.end());
    const auto border = [&](size_t at) {
      return at >= below.size() || IsBlank(below[at]) || below[at] == sample_.separator ||
             below[at] == '\n' || below[at] == '"';
    };
    for (const std::string_view cell : std::span(row.cells).first(std::min<size_t>(row.used, 2))) {
      if (cell.empty() || cell.size() > 1000) continue;
      for (size_t at = below.find(cell); at != below.npos; at = below.find(cell, at + 1)) {
        if (border(at - 1) && border(at + cell.size())) return true;
      }
    }
    return false;
  }

  const Row* ByKnownNames() const {
    const size_t last = std::min(numeric_.empty() ? rows_.size() - 1 : first_, kTitleRows);
    const Row* found = nullptr;
    for (const Row& row : rows_.first(last + 1)) {
      if (kind_.evidence(row.cells) == Evidence::kStrong && (!found || Full(row)) &&
          (&row == rows_.data() || !numeric_.empty() || !Recurs(row))) {
        found = &row;
        if (Full(row)) break;
      }
      if (!found && AllNumbers(row) && Full(row)) break;
    }
    return found;
  }

  const Row* AboveNumbers() const {
    if (numeric_.empty()) return nullptr;
    size_t below = first_;
    while (below > 0 && Full(rows_[below - 1]) && Numbers(rows_[below - 1]) > 0) --below;
    if (below == 0 || !Full(rows_[below - 1]) ||
        std::ranges::any_of(rows_.first(below), AllNumbers)) {
      return nullptr;
    }
    const Row& row = rows_[below - 1];
    // A row of units has gaps. Taking the names above it as the header gets it reported.
    if (below > 1 && AllNamed(rows_[below - 2]) && !AllNamed(row) && !Apart(below - 2)) {
      return &rows_[below - 2];
    }
    for (const size_t column : numeric_) {
      const std::string cell = absl::AsciiStrToLower(row.cells[column]);
      if (cell == "na" || cell == "n/a" || cell == "null" || cell == "none" ||
          (cell.empty() && column > 0)) {
        return nullptr;  // a row of values with one missing
      }
    }
    // Where the first column holds numbers, a word in it is a name even if the header is repeated.
    return numeric_[0] > 0 && Recurs(row) ? nullptr : &row;
  }

  // pandas names columns 0, 1, 2, ..., after the name of the index if it writes one.
  absl::StatusOr<const Row*> Numbered() const {
    const Row& row = rows_[0];
    if (!kind_.numbered_header || rows_.size() < 2 || row.used < 2) return nullptr;
    const size_t start = row.cells[0] != "0";
    for (size_t i = start; i < row.used; ++i) {
      if (ParseInteger(row.cells[i]) != i - start) return nullptr;
    }
    if (row.cells[0].empty()) return &row;
    const size_t count = row.used - start;
    const bool fractions_below = rows_[1].text.find('.') != text_.npos;
    if (count < (fractions_below ? 2 : 3) || (start == 1 && IsNumber(row.cells[0]))) return nullptr;
    if (count >= 3 && fractions_below) return &row;
    return Doubt(row);
  }

  absl::StatusOr<const Row*> AmongWords() const {
    const Row& row = rows_[first_];
    if (Recurs(row) || Alike(row, rows_[std::min(first_ + 1, rows_.size() - 1)])) return nullptr;
    if (kind_.evidence(row.cells) == Evidence::kWeak && row.cells[0].size() > 1) return &row;
    if (kind_.doubt_is_data || (row.cells[0].size() == 1 && rows_.back().cells[0].size() == 1)) {
      return nullptr;
    }
    return Doubt(row);
  }

  // Ids of one make: user17 and user4, or two hashes.
  static bool Alike(const Row& a, const Row& b) {
    std::string first(a.cells[0]), second(b.cells[0]);
    const bool same_length = first.size() == second.size() && first.size() >= 16;
    const bool digits = std::erase_if(first, absl::ascii_isdigit) > 0 &&
                        std::erase_if(second, absl::ascii_isdigit) > 0;
    return digits && (same_length || first == second);
  }

  absl::Status Doubt(const Row& row) const {
    return Invalid(LineAt(text_, row.text), ": ", Quoted(absl::StripAsciiWhitespace(row.text)),
                   " could be a header or values; pass --", kind_.header_flag, " or --no-",
                   kind_.header_flag);
  }

  const std::string_view text_;
  const Sample& sample_;
  const std::span<const Row> rows_;
  const TableKind& kind_;
  std::vector<size_t> numeric_;  // the columns that hold numbers
  size_t first_ = 0;             // the first row that is clearly values
};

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
  const Sample sample = ChooseSeparator(text, layout.comment_marks);
  if (sample.width == 0) {
    return Invalid(sample.comments.empty() ? "the file is empty"
                                           : "the file holds only comments (see --comment)");
  }
  layout.separator = sample.separator;
  for (const std::string_view comment : sample.comments) {
    layout.comments.emplace_back(WithoutMarks(comment, layout.comment_marks));
  }

  HeaderSearch search(text, sample, kind);
  TG_ASSIGN_OR_RETURN(const Row* header, search.Header(options.header));
  std::vector<std::string> names;
  if (header != nullptr) {
    const size_t width = header->cells.size() == sample.usual_cells ? sample.width : header->used;
    names.assign(header->cells.begin(), header->cells.begin() + width);
    layout.body = {header->text.end(), text.end()};
  } else if (const Row* title = search.EndOfTitle()) {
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
