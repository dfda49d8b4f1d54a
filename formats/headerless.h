#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "formats/edge_roles.h"

// An edge list without a header has its columns taken by position. These check that against what
// the columns turn out to hold.

namespace tilegraph::formats {

// Refuses a first line that gives the graph's size: "nodes edges", or "rows columns entries" as in
// Matrix Market.
absl::Status CheckForSizeLine(const Table& table, const Table::Cells& cells);

// Refuses a table whose first column numbers the lines, so that `third` holds the targets.
absl::Status CheckForLineNumbers(std::span<const IdColumn> ends, const Array& third);

// Whether the column that was guessed to hold the weights does so. If not, it holds times.
absl::StatusOr<bool> ConfirmWeights(Table& table, const EdgeRoles& roles, const Array& weights);

}  // namespace tilegraph::formats
