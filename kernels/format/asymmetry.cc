#include "kernels/format/asymmetry.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace tilegraph::kernels {
namespace {

double ValueAt(const Csr& matrix, int32_t row, int32_t column) {
  const std::span<const int32_t> repeats = std::ranges::equal_range(matrix.Row(row), column);
  const auto add_up = [&](const auto& values) {
    const auto first = values.begin() + (repeats.data() - matrix.columns.data());
    return std::accumulate(first, first + repeats.size(), 0.0);
  };
  if (const auto* values = std::get_if<std::vector<float>>(&matrix.values)) return add_up(*values);
  if (const auto* values = std::get_if<std::vector<double>>(&matrix.values)) return add_up(*values);
  return repeats.size();
}

}  // namespace

double Asymmetry::size() const {
  if (value == mirror) return 0;
  return std::abs(value - mirror) / std::max(std::abs(value), std::abs(mirror));
}

Asymmetry LargestAsymmetry(const Csr& matrix) {
  Asymmetry largest;
  for (int32_t row = 0; row < matrix.rows; ++row) {
    int32_t previous = -1;
    for (const int32_t column : matrix.Row(row)) {
      if (column == previous) continue;
      previous = column;
      const Asymmetry here{row, column, ValueAt(matrix, row, column), ValueAt(matrix, column, row)};
      if (here.size() > largest.size()) largest = here;
    }
  }
  return largest;
}

}  // namespace tilegraph::kernels
