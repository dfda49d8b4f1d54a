#include "formats/tables/header_search.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/status.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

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

  absl::StatusOr<const Row*> Header(std::optional<bool> stated) const {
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

  // Whether the row is as wide as the table, unlike a title.
  bool Full(const Row& row) const {
    return row.used == sample_.width ||
           (row.cells.size() == sample_.usual_cells && 2 * row.used > sample_.width);
  }

  bool AllNamed(const Row& row) const {
    const auto named = [](std::string_view cell) { return !cell.empty() && cell != "-"; };
    return row.used == sample_.width && std::ranges::count_if(row.cells, named) == row.used;
  }

  // Whether a blank line or a comment follows the row.
  bool Apart(size_t row) const { return rows_[row].text.end() != rows_[row + 1].text.begin(); }

  // How many of the columns of numbers have one in this row.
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

  // A row of names that the caller knows, with no row of numbers above it.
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

  // A row of words right above the numbers.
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
    if (rows_.size() < 2 || row.used < 2) return nullptr;
    const size_t start = row.cells[0] != "0";
    for (size_t i = start; i < row.used; ++i) {
      if (ParseInteger(row.cells[i]) != i - start) return nullptr;
    }
    if (row.cells[0].empty()) return &row;
    const auto has_point = [](const Row& other) { return other.text.find('.') != other.text.npos; };
    if (!kind_.numbered_header) {
      // 0,1 is also the likeliest first edge, unless all the others have fractions or long ids.
      constexpr size_t kFewestRows = 20, kLongId = 5;
      const auto unlike = [&](const Row& other) {
        return has_point(other) || other.cells[0].size() >= kLongId;
      };
      const bool stands_out =
          rows_.size() >= kFewestRows && std::ranges::all_of(rows_.subspan(1), unlike);
      if (start == 0 && stands_out) return Doubt(row);
      return nullptr;
    }
    const size_t count = row.used - start;
    const bool fractions_below = has_point(rows_[1]);
    if (count < (fractions_below ? 2 : 3) || (start == 1 && IsNumber(row.cells[0]))) return nullptr;
    if (count >= 3 && fractions_below) return &row;
    return Doubt(row);
  }

  // In a table of text alone, the first row is values if its cells look like the others.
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

}  // namespace

absl::StatusOr<Heading> FindHeading(std::string_view text, const Sample& sample,
                                    const TableKind& kind, std::optional<bool> has_header) {
  const HeaderSearch search(text, sample, kind);
  TG_ASSIGN_OR_RETURN(const Row* header, search.Header(has_header));
  return Heading{header, header == nullptr ? search.EndOfTitle() : nullptr};
}

}  // namespace tilegraph::formats
