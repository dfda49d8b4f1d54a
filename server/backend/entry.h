#pragma once

#include <compare>
#include <cstdint>

namespace tilegraph::backend {

struct Entry {
  int32_t row = 0;
  int32_t col = 0;

  auto operator<=>(const Entry&) const = default;
};

}  // namespace tilegraph::backend
