#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace tilegraph::formats {

// Ids as a file spells them: integers if every one is an integer, and otherwise all as UTF-8 text.
// "007" is text.
using NodeIds = std::variant<std::vector<int64_t>, std::vector<std::string>>;

inline int64_t CountOf(const NodeIds& ids) {
  return std::visit([](const auto& list) { return std::ssize(list); }, ids);
}

inline std::string IdText(const NodeIds& ids, int64_t index) {
  if (const auto* integers = std::get_if<0>(&ids)) return std::to_string((*integers)[index]);
  return std::get<1>(ids)[index];
}

}  // namespace tilegraph::formats
