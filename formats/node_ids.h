#pragma once

#include <cstdint>
#include <numeric>
#include <span>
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

// first, first + 1, ...
inline NodeIds ConsecutiveIds(int64_t first, int64_t count) {
  std::vector<int64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

// ids[rows[0]], ids[rows[1]], ...
inline NodeIds IdsAt(const NodeIds& ids, std::span<const int32_t> rows) {
  const auto take = [rows]<typename List>(const List& all) -> NodeIds {
    List taken;
    taken.reserve(rows.size());
    for (const int32_t row : rows) taken.push_back(all[row]);
    return taken;
  };
  return std::visit(take, ids);
}

}  // namespace tilegraph::formats
