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

// The entries, ascending, whose reverses would give each pair of nodes as many edges one way as the
// other. The k-th repeat of an edge pairs with the k-th of its reverse, and a loop with itself.
std::vector<int32_t> LackingReverses(std::span<const int32_t> rows,
                                     std::span<const int32_t> columns);

// Appends, with the same value, the mirror image of each of these entries that is off the diagonal.
absl::Status AddReverses(Matrix& matrix, std::vector<int32_t> entries);

// Adds those that are lacking.
absl::Status AddMissingReverses(Matrix& matrix);

}  // namespace tilegraph::formats
