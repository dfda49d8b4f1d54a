#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// The bytes of the API's text tensors: each text after its 32-bit little-endian length.

namespace tilegraph {

std::string JoinTexts(std::span<const std::string> texts);

// INVALID_ARGUMENT unless the bytes are exactly `count` texts.
absl::StatusOr<std::vector<std::string>> SplitTexts(std::string_view bytes, int64_t count);

}  // namespace tilegraph
