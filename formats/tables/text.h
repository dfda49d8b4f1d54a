#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/quoted.h"
#include "formats/arrays/bytes.h"

// What the readers and writers of text share.

namespace tilegraph::formats {

// The file as UTF-8 without a byte order mark, in lines that end with '\n'.
absl::StatusOr<Bytes> DecodeText(Bytes file);

// "line 12", for the start of a part of `text`. Costs a pass over what precedes it.
std::string LineAt(std::string_view text, std::string_view part);

// Runs of whole lines, of a size for one task.
std::vector<std::string_view> SplitIntoChunks(std::string_view text);

constexpr bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

// Only the usual spelling, since "007" and "7" may be different ids.
inline std::optional<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  if (text.size() > 1 && text[text[0] == '-'] == '0') return std::nullopt;
  return value;
}

// Also "+1", Fortran's "1D5", and what is beyond the range of a double.
std::optional<double> ParseRareNumber(std::string_view text);

inline std::optional<double> ParseNumber(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? value : ParseRareNumber(text);
}

// "12,5". A number with a point is none.
std::optional<double> ParseDecimalComma(std::string_view text);

// Appends the fewest digits that give the value back.
void AppendNumber(std::string& out, auto value) {
  char digits[32];
  out.append(digits, std::to_chars(digits, std::end(digits), value).ptr - digits);
}

// Writes `count` lines of about `fields` fields, which append(line, text) formats on all cores.
void WriteLines(std::ostream& out, int64_t count, int64_t fields,
                absl::FunctionRef<void(int64_t, std::string&)> append);

// The same where append(begin, end, text) formats many lines at a time, and ends each.
void WriteParts(std::ostream& out, int64_t count, int64_t fields,
                absl::FunctionRef<void(int64_t, int64_t, std::string&)> append);

}  // namespace tilegraph::formats
