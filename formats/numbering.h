#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/id_column.h"

// From the ids in a file to row numbers.

namespace tilegraph::formats {

// The nodes that some columns of ids speak of.
struct Numbering {
  int32_t count = 0;
  std::optional<NodeIds> names;            // absent when ids are row numbers
  std::vector<std::vector<int32_t>> rows;  // for each id of each column
};

// The ids that appear, in sorted order.
absl::StatusOr<Numbering> NumberByRank(std::vector<IdColumn> columns);

struct IdRange {
  int64_t lowest = 0;
  int64_t highest = -1;
};

// Absent if there is text.
std::optional<IdRange> RangeOf(std::span<const IdColumn> columns);

// Whether the ids are integers from 0 that fill at least half of their range.
bool SuitRowNumbers(std::span<const IdColumn> columns);

// The ids first, first + 1, ..., of which there are `count`. All of the columns' ids are among
// them.
Numbering NumberByValue(std::vector<IdColumn> columns, int64_t first, int32_t count);

}  // namespace tilegraph::formats
