#pragma once

#include <functional>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"

namespace tilegraph::formats {

using NamedArrays = std::map<std::string, Array, std::less<>>;

// The arrays share the file's bytes, and together are never larger than it. Safe on untrusted
// input.
absl::StatusOr<NamedArrays> ParseSafetensors(const Bytes& file);

// The file that holds `arrays`. The format has no complex128.
absl::StatusOr<std::string> SerializeSafetensors(const NamedArrays& arrays);

bool IsSafetensors(std::string_view file);

}  // namespace tilegraph::formats
