#pragma once

#include "common/status.h"

namespace tilegraph::formats {

using tilegraph::Within;

// The value, or its error with "context: " in front.
template <typename T>
absl::StatusOr<T> Within(std::string_view context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Within(context, result.status());
}

}  // namespace tilegraph::formats
