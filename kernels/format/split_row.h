#pragma once

#include <cstdint>
#include <span>

namespace tilegraph::kernels {

// A row that several workers share. Each writes a partial result to its own row of a scratch
// matrix, and a last pass adds those in a fixed order, so no atomics are needed.
struct alignas(16) SplitRow {
  int32_t row;
  int32_t first_partial;
  int32_t partials;
  int32_t entries;
};

constexpr int32_t CountPartials(std::span<const SplitRow> rows) {
  return rows.empty() ? 0 : rows.back().first_partial + rows.back().partials;
}

}  // namespace tilegraph::kernels
