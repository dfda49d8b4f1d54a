#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "formats/arrays/matrix.h"

// Entries at the same position, and at mirrored positions.

namespace tilegraph::formats {

struct Repeat {
  int32_t entry;
  int32_t first;  // the earliest entry at the same position
};

// Every entry but the first at its position. Those of one position come in their own order.
std::vector<Repeat> FindRepeats(std::span<const int32_t> rows, std::span<const int32_t> columns);

// Appends, with the same value, the mirror image of each of these entries that is off the diagonal.
absl::Status AddReverses(Matrix& matrix, std::vector<int32_t> entries);

// Adds the fewest reverses after which each pair of nodes has as many edges one way as the other.
absl::Status AddMissingReverses(Matrix& matrix);

}  // namespace tilegraph::formats
