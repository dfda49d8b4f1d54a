#include "formats/tables/text.h"

#include <iconv.h>

#include <algorithm>
#include <future>
#include <queue>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "common/status.h"

namespace tilegraph::formats {
namespace {

constexpr size_t kChunkBytes = 1 << 20;
constexpr size_t kLongestNumber = 400;

absl::StatusOr<Bytes> FromUtf16(std::string_view file) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return Invalid("save it as UTF-8, not UTF-16");
  const absl::Cleanup close = [converter] { iconv_close(converter); };
  char* in = const_cast<char*>(file.data());
  char* out = nullptr;
  size_t in_left = file.size(), out_left = file.size() / 2 * 3;
  const Bytes text = Bytes::Allocate(out_left, out);
  if (iconv(converter, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1)) {
    return Invalid("broken UTF-16 at byte ", in - file.data());
  }
  return text.Slice(0, text.size() - out_left);
}

}  // namespace

absl::StatusOr<Bytes> DecodeText(Bytes file) {
  if (file.view().starts_with("\xff\xfe") || file.view().starts_with("\xfe\xff")) {
    TG_ASSIGN_OR_RETURN(file, FromUtf16(file.view()));
  }
  if (file.view().starts_with("\xef\xbb\xbf")) file = file.Slice(3);
  const std::string_view start = file.view().substr(0, kChunkBytes);
  if (const size_t nul = start.find('\0'); nul != start.npos) {
    return Invalid(LineAt(start, start.substr(nul)),
                   " has a NUL byte: this is neither text nor a known binary format");
  }
  if (start.find('\n') == start.npos && start.find('\r') != start.npos) {
    return Bytes::Of(absl::StrReplaceAll(file.view(), {{"\r\n", "\n"}, {"\r", "\n"}}));
  }
  return file;
}

std::string LineAt(std::string_view text, std::string_view part) {
  return absl::StrCat("line ", 1 + std::count(text.begin(), part.begin(), '\n'));
}

std::vector<std::string_view> SplitIntoChunks(std::string_view text) {
  std::vector<std::string_view> chunks;
  while (!text.empty()) {
    const size_t size = std::min(text.find('\n', kChunkBytes), text.size() - 1) + 1;
    chunks.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return chunks;
}

std::optional<double> ParseRareNumber(std::string_view text) {
  if (text.size() > kLongestNumber || text.find_first_not_of("0123456789+-.eEdD") != text.npos) {
    return std::nullopt;
  }
  double value = 0;
  if (!absl::SimpleAtod(absl::StrReplaceAll(text, {{"d", "e"}, {"D", "e"}}), &value)) return {};
  return value;
}

std::optional<double> ParseDecimalComma(std::string_view text) {
  if (text.size() > kLongestNumber || text.find('.') != text.npos || text.ends_with(',')) return {};
  char spelled[kLongestNumber];
  std::ranges::replace_copy(text, spelled, ',', '.');
  return ParseNumber({spelled, text.size()});
}

void WriteParts(std::ostream& out, int64_t count, int64_t fields,
                absl::FunctionRef<void(int64_t, int64_t, std::string&)> append) {
  constexpr int64_t kPartFields = 1 << 15, kUsualFieldBytes = 12;
  constexpr size_t kPartsAhead = 16;
  const int64_t step = 1 + kPartFields / fields;
  // This thread writes each part while others format the next ones.
  std::queue<std::future<std::string>> parts;
  int64_t next = 0;
  const auto start_part = [&](std::string text) {
    if (next >= count) return;
    const int64_t begin = std::exchange(next, std::min(next + step, count));
    parts.push(std::async(std::launch::async,
                          [&append, begin, end = next, text = std::move(text)]() mutable {
                            text.clear();
                            text.reserve(kPartFields * kUsualFieldBytes);
                            append(begin, end, text);
                            return std::move(text);
                          }));
  };
  for (size_t i = 0; i < kPartsAhead; ++i) start_part({});
  for (; out && !parts.empty(); parts.pop()) {
    std::string text = parts.front().get();
    out << text;
    start_part(std::move(text));  // whose pages are mapped already
  }
}

void WriteLines(std::ostream& out, int64_t count, int64_t fields,
                absl::FunctionRef<void(int64_t, std::string&)> append) {
  WriteParts(out, count, fields, [&](int64_t begin, int64_t end, std::string& text) {
    for (int64_t line = begin; line < end; ++line) {
      append(line, text);
      text += '\n';
    }
  });
}

}  // namespace tilegraph::formats
