#include "formats/matrix_market.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/large_vector.h"
#include "common/parallel.h"
#include "common/status.h"
#include "formats/repeats.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

enum class Symmetry { kGeneral, kSymmetric, kSkew, kHermitian };

// The words of a banner that say what is assumed anyway.
constexpr std::string_view kPlainWords =
    " matrix coordinate real double integer unsigned-integer general asymmetric unsymmetric ";

struct Header {
  bool dense = false;
  int numbers = 1;  // in a value: 0 for a pattern, 2 if complex
  Symmetry symmetry = Symmetry::kGeneral;
  int32_t rows = 0;
  int32_t cols = 0;
  int64_t entries = 0;  // lines in the body
  std::string_view body;
};

// The entries as they are written. Each has `numbers` doubles in `values`.
struct Entries {
  std::vector<int32_t> rows, columns;
  std::vector<double> values;
  int numbers = 0;
};

const char* SkipBlanks(const char* at, const char* end) {
  while (at != end && IsBlank(*at)) ++at;
  return at;
}

// Takes the next line that is neither blank nor a comment off `text`. Empty at the end.
std::string_view TakeLine(std::string_view& text) {
  while (!text.empty()) {
    const size_t size = std::min(text.find('\n'), text.size());
    const std::string_view line(SkipBlanks(text.begin(), text.begin() + size), text.begin() + size);
    text.remove_prefix(std::min(size + 1, text.size()));
    if (!line.empty() && line[0] != '%' && line[0] != '#') return line;
  }
  return {};
}

std::vector<std::string> WordsOf(std::string_view line) {
  return absl::StrSplit(absl::AsciiStrToLower(line.substr(0, 200)), absl::ByAnyChar(" \t\r%"),
                        absl::SkipEmpty());
}

std::string_view FirstLine(std::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return text.substr(0, text.find('\n'));
}

absl::Status ParseBanner(std::string_view banner, Header& header) {
  const std::vector<std::string> words = WordsOf(banner);
  for (const std::string& word : std::span(words).subspan(1)) {
    if (word == "array") {
      header.dense = true;
    } else if (word == "pattern" || word == "binary") {
      header.numbers = 0;
    } else if (word == "complex") {
      header.numbers = 2;
    } else if (word == "symmetric") {
      header.symmetry = Symmetry::kSymmetric;
    } else if (word == "skew-symmetric") {
      header.symmetry = Symmetry::kSkew;
    } else if (word == "hermitian") {
      header.symmetry = Symmetry::kHermitian;
    } else if (!absl::StrContains(kPlainWords, absl::StrCat(" ", word, " "))) {
      return Invalid("the banner has the unknown word ", Quoted(word));
    }
  }
  if (header.dense && header.numbers == 0) return Invalid("an array cannot be a pattern");
  return absl::OkStatus();
}

absl::Status ParseSizes(std::string_view line, Header& header) {
  std::vector<int64_t> sizes;
  for (const std::string& word : WordsOf(line)) sizes.push_back(ParseInteger(word).value_or(-1));
  if (std::ssize(sizes) != (header.dense ? 2 : 3) || std::ranges::min(sizes) < 0) {
    return Invalid("expected the numbers of rows",
                   header.dense ? " and columns" : ", columns and entries", ", but found ",
                   Quoted(line));
  }
  TG_RETURN_IF_ERROR(CheckExtent(sizes[0], "rows"));
  TG_RETURN_IF_ERROR(CheckExtent(sizes[1], "columns"));
  header.rows = sizes[0];
  header.cols = sizes[1];
  header.entries = header.dense ? sizes[0] * sizes[1] : sizes[2];
  if (header.symmetry != Symmetry::kGeneral) {
    if (sizes[0] != sizes[1])
      return Invalid("a symmetric matrix cannot be ", sizes[0], " × ", sizes[1]);
    const int64_t diagonal = header.symmetry == Symmetry::kSkew ? -sizes[0] : sizes[0];
    if (header.dense) header.entries = (header.entries + diagonal) / 2;
  }
  return CheckExtent(header.entries, "entries");
}

absl::StatusOr<Header> ParseHeader(std::string_view text) {
  Header header{.body = text};
  const std::string_view banner = FirstLine(text);
  if (const absl::Status status = ParseBanner(banner, header); !status.ok()) {
    return Within(LineAt(text, banner), status);
  }
  const std::string_view sizes = TakeLine(header.body);
  if (sizes.empty()) return Invalid("the file ends before the line with the matrix's size");
  TG_RETURN_IF_ERROR(Within(LineAt(text, sizes), ParseSizes(sizes, header)));
  return header;
}

// Reads the fields of one line. This is where the time goes, so it does not split the line first.
class Fields {
 public:
  explicit Fields(std::string_view line) : at_(line.data()), end_(line.data() + line.size()) {}

  // From 1..bound to 0..bound - 1.
  bool Index(int32_t bound, int32_t& index) {
    const auto [end, error] = std::from_chars(at_, end_, index);
    if (error != std::errc() || index < 1 || index > bound) return false;
    --index;
    return Advance(end);
  }

  bool Number(double& value) {
    const auto [end, error] = std::from_chars(at_, end_, value);
    if (error == std::errc() && Advance(end)) return true;
    const std::optional<double> rare = ParseRareNumber(next());
    value = rare.value_or(0);
    return rare && Advance(next().end());
  }

  bool done() const { return at_ == end_ || *at_ == '%'; }
  std::string_view next() const { return {at_, std::find_if(at_, end_, IsBlank)}; }

 private:
  bool Advance(const char* end) {
    if (end != end_ && !IsBlank(*end)) return false;
    at_ = SkipBlanks(end, end_);
    return true;
  }

  const char* at_;
  const char* const end_;
};

// Returns what is wrong with the line, or nothing.
std::string ParseEntry(std::string_view line, const Header& header, int64_t entry, Entries& out) {
  Fields fields(line);
  const auto wrong_count = [&] {
    return absl::StrCat("the banner calls for ", header.numbers + (header.dense ? 0 : 2),
                        " numbers on a line, but found ", Quoted(line));
  };
  const auto bad_index = [&](std::string_view axis, int32_t bound) {
    return fields.done()
               ? wrong_count()
               : absl::StrCat("the ", axis, " ", Quoted(fields.next()), " is outside 1..", bound);
  };
  if (!header.dense) {
    if (!fields.Index(header.rows, out.rows[entry])) return bad_index("row", header.rows);
    if (!fields.Index(header.cols, out.columns[entry])) return bad_index("column", header.cols);
  }
  for (int i = 0; i < header.numbers; ++i) {
    if (fields.Number(out.values[entry * header.numbers + i])) continue;
    return fields.done() ? wrong_count() : Quoted(fields.next()) + " is not a number";
  }
  return fields.done() ? std::string() : wrong_count();
}

// Counts the lines of each chunk, so that all chunks can then be parsed straight into place.
absl::StatusOr<Entries> ParseBody(std::string_view text, const Header& header) {
  const std::vector<std::string_view> chunks = SplitIntoChunks(header.body);
  std::vector<int64_t> starts(chunks.size() + 1);
  ParallelFor(std::ssize(chunks), [&](int64_t i) {
    int64_t lines = 0;
    for (std::string_view rest = chunks[i]; !TakeLine(rest).empty();) ++lines;
    starts[i + 1] = lines;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const int64_t lines = starts.back();

  Entries entries{.numbers = header.numbers};
  const auto allocate = [&](auto& elements, int64_t size) {
    if (header.symmetry != Symmetry::kGeneral) elements.reserve(2 * size);
    ReserveLarge(elements, size);
    elements.resize(size);
  };
  ParallelFor(3, [&](int64_t i) {
    if (i == 0) allocate(entries.values, lines * header.numbers);
    if (i == 1) allocate(entries.rows, lines);
    if (i == 2) allocate(entries.columns, lines);
  });

  std::vector<std::pair<std::string_view, std::string>> problems(chunks.size());
  ParallelFor(std::ssize(chunks), [&](int64_t i) {
    std::string_view rest = chunks[i];
    for (int64_t entry = starts[i]; entry < starts[i + 1]; ++entry) {
      const std::string_view line = TakeLine(rest);
      std::string problem = entry < header.entries ? ParseEntry(line, header, entry, entries)
                                                   : absl::StrCat("more than the ", header.entries,
                                                                  " entries declared");
      if (problem.empty()) continue;
      problems[i] = {line, std::move(problem)};
      return;
    }
  });
  for (const auto& [line, problem] : problems) {
    if (!problem.empty()) return Invalid(LineAt(text, line), ": ", problem);
  }
  if (lines < header.entries) {
    return Invalid(LineAt(text, text.substr(text.size() - 1)), ": the file ends after ", lines,
                   " of its ", header.entries, " entries");
  }
  return entries;
}

// An array lists its columns one after another; if symmetric, from the diagonal down.
void PlaceDenseEntries(const Header& header, Entries& entries) {
  for (int32_t column = 0, entry = 0; entry < header.entries; ++column) {
    int32_t row = header.symmetry == Symmetry::kGeneral ? 0 : column;
    for (row += header.symmetry == Symmetry::kSkew; row < header.rows; ++row, ++entry) {
      entries.rows[entry] = row;
      entries.columns[entry] = column;
    }
  }
}

void SpellOutPattern(Entries& entries) {
  if (entries.numbers > 0) return;
  entries.values.assign(entries.rows.size(), 1);
  entries.numbers = 1;
}

void Mirror(Symmetry symmetry, size_t entry, Entries& entries) {
  std::swap(entries.rows[entry], entries.columns[entry]);
  for (int i = 0; i < entries.numbers; ++i) {
    if (symmetry == Symmetry::kSkew || (symmetry == Symmetry::kHermitian && i == 1)) {
      entries.values[entry * entries.numbers + i] *= -1;
    }
  }
}

void Copy(size_t from, size_t to, Entries& entries) {
  entries.rows[to] = entries.rows[from];
  entries.columns[to] = entries.columns[from];
  for (int i = 0; i < entries.numbers; ++i) {
    entries.values[to * entries.numbers + i] = entries.values[from * entries.numbers + i];
  }
}

void Resize(size_t count, Entries& entries) {
  entries.rows.resize(count);
  entries.columns.resize(count);
  entries.values.resize(count * entries.numbers);
}

// Erases the entries that have an x in `marks`, each of which has `width` elements.
template <typename T>
void Erase(std::string_view marks, size_t width, std::vector<T>& elements) {
  const auto at = [&](size_t entry) { return elements.begin() + entry * width; };
  auto kept = at(marks.find('x'));
  for (size_t gone = marks.find('x'), next = 0; gone < marks.size(); gone = next) {
    next = std::min(marks.find('x', gone + 1), marks.size());
    kept = std::copy(at(gone + 1), at(next), kept);
  }
  elements.erase(kept, elements.end());
}

void AddUpRepeats(Entries& entries) {
  const std::vector<Repeat> repeats = FindRepeats(entries.rows, entries.columns);
  if (repeats.empty()) return;
  SpellOutPattern(entries);
  const int64_t numbers = entries.numbers;
  std::string marks(entries.rows.size(), ' ');
  for (const auto [entry, first] : repeats) {
    for (int i = 0; i < numbers; ++i) {
      entries.values[first * numbers + i] += entries.values[entry * numbers + i];
    }
    marks[entry] = 'x';
  }
  ParallelFor(3, [&](int64_t i) {
    if (i == 0) Erase(marks, numbers, entries.values);
    if (i == 1) Erase(marks, 1, entries.rows);
    if (i == 2) Erase(marks, 1, entries.columns);
  });
}

absl::Status ExpandSymmetry(Symmetry symmetry, Entries& entries) {
  if (symmetry == Symmetry::kSkew) SpellOutPattern(entries);
  const size_t stored = entries.rows.size();
  for (size_t entry = 0; entry < stored; ++entry) {
    if (entries.rows[entry] < entries.columns[entry]) Mirror(symmetry, entry, entries);
  }
  AddUpRepeats(entries);
  const size_t triangle = entries.rows.size();
  size_t total = triangle;
  Resize(2 * triangle, entries);
  for (size_t entry = 0; entry < triangle; ++entry) {
    if (entries.rows[entry] == entries.columns[entry]) continue;
    Copy(entry, total, entries);
    Mirror(symmetry, total++, entries);
  }
  Resize(total, entries);
  return CheckExtent(total, "entries");
}

}  // namespace

bool HasMatrixMarketBanner(std::string_view text) {
  const std::string_view line = FirstLine(text.substr(0, 1000));
  const std::vector<std::string> words = WordsOf(line);
  return line.starts_with('%') && !words.empty() && words[0] == "matrixmarket";
}

absl::StatusOr<Matrix> ParseMatrixMarket(std::string_view text) {
  if (!HasMatrixMarketBanner(text)) {
    return Invalid(
        "line 1: the Matrix Market banner is missing; the file must begin with a line "
        "such as '%%MatrixMarket matrix coordinate real general'");
  }
  TG_ASSIGN_OR_RETURN(const Header header, ParseHeader(text));
  TG_ASSIGN_OR_RETURN(Entries entries, ParseBody(text, header));
  if (header.dense) PlaceDenseEntries(header, entries);
  if (header.symmetry == Symmetry::kGeneral) {
    AddUpRepeats(entries);
  } else {
    TG_RETURN_IF_ERROR(ExpandSymmetry(header.symmetry, entries));
  }

  Matrix matrix{header.rows, header.cols, {}, std::move(entries.rows), std::move(entries.columns)};
  if (entries.numbers > 0) {
    const Array values{entries.numbers == 2 ? DType::kComplex128 : DType::kFloat64,
                       {matrix.entries()},
                       Bytes::Of(std::move(entries.values))};
    TG_ASSIGN_OR_RETURN(matrix.values, ToMatrixValues(values));
  }
  return header.dense ? DropZeros(std::move(matrix)) : std::move(matrix);
}

}  // namespace tilegraph::formats
