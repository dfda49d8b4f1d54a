#include "common/text_tensor.h"

#include <algorithm>
#include <cstring>

#include "common/status.h"

namespace tilegraph {

std::string JoinTexts(std::span<const std::string> texts) {
  std::string bytes;
  for (const std::string& text : texts) {
    const auto length = static_cast<uint32_t>(text.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
  return bytes;
}

absl::StatusOr<std::vector<std::string>> SplitTexts(std::string_view bytes, int64_t count) {
  std::vector<std::string> texts;
  texts.reserve(std::min<size_t>(count, bytes.size() / sizeof(uint32_t)));
  while (std::ssize(texts) < count) {
    uint32_t length = 0;
    if (bytes.size() >= sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
    if (bytes.size() < sizeof length + length) {
      return Invalid("text ", texts.size(), " of ", count, " runs past the end of the tensor");
    }
    texts.emplace_back(bytes.substr(sizeof length, length));
    bytes.remove_prefix(sizeof length + length);
  }
  if (!bytes.empty()) return Invalid(bytes.size(), " bytes follow the last of ", count, " texts");
  return texts;
}

}  // namespace tilegraph
