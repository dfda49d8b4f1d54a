#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "common/status.h"

namespace tilegraph {

// Checks the row pointers of a CSR matrix, and names the first bad one.
template <typename Index>
absl::Status CheckRowPointers(std::span<const Index> offsets, int64_t rows, int64_t entries) {
  const char* hint = std::ssize(offsets) == entries
                         ? "; there is one per entry, so are these COO row indices?"
                         : "";
  if (std::ssize(offsets) != rows + 1) {
    return Invalid(rows, " rows need ", rows + 1, " CSR row pointers, not ", offsets.size(), hint);
  }
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    return Invalid("the row pointers fall from ", *(fall - 1), " to ", *fall, " at position ",
                   fall - offsets.begin(), hint);
  }
  if (offsets.front() != 0 || offsets.back() != entries) {
    return Invalid("the row pointers must run from 0 to the number of entries, ", entries,
                   ", but run from ", offsets.front(), " to ", offsets.back(), hint);
  }
  return absl::OkStatus();
}

}  // namespace tilegraph
