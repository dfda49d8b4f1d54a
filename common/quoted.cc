#include "common/quoted.h"

#include <utf8_validity.h>

#include <algorithm>

#include "absl/strings/escaping.h"

namespace tilegraph {

bool IsUtf8(std::string_view text) { return utf8_range::IsStructurallyValid(text); }

std::string Quoted(std::string_view text, char mark) {
  constexpr size_t kLongest = 80, kLongestCharacter = 4;
  size_t end = std::min(text.size(), kLongest);
  while (end < text.size() && end > kLongest - kLongestCharacter && (text[end] & 0xC0) == 0x80)
    --end;
  const std::string_view shown = text.substr(0, end);
  return mark + (IsUtf8(shown) ? absl::Utf8SafeCEscape(shown) : absl::CHexEscape(shown)) +
         (end < text.size() ? "..." : "") + mark;
}

}  // namespace tilegraph
