#pragma once

#include <algorithm>
#include <string_view>

#include "absl/strings/cord.h"

namespace tilegraph {

// `to` has room for all of it.
inline void CopyCord(const absl::Cord& from, void* to) {
  auto* next = static_cast<char*>(to);
  for (const std::string_view chunk : from.Chunks()) next = std::ranges::copy(chunk, next).out;
}

}  // namespace tilegraph
