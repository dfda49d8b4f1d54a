#pragma once

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "formats/node_ids.h"
#include "formats/tables/options.h"

namespace tilegraph::formats {

// Ids, or a mask: [nodes] of int64, which is 1 for each node that is meant.
using NodeList = std::variant<NodeIds, Array>;

// Reads .npy, one id a line, or the id column of a table. Booleans are a mask, and so are more than
// two integers that are all 0 or 1. A first line is a header only if it names an id column.
absl::StatusOr<NodeList> ReadNodeList(const std::string& path, const TableOptions& options = {});

}  // namespace tilegraph::formats
