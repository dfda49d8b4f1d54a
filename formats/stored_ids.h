#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "formats/arrays/safetensors.h"
#include "formats/node_ids.h"

namespace tilegraph::formats {

// Node ids among named arrays. Integers are the array `name`. Texts are their joined bytes in
// `name`, and where each one ends in `name`_ends.
void PutIds(const NodeIds& ids, const std::string& name, NamedArrays& arrays);
absl::StatusOr<std::optional<NodeIds>> GetIds(const NamedArrays& arrays, const std::string& name);

}  // namespace tilegraph::formats
