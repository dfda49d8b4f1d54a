#include "kernels/format/tile_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/format/weight_of.h"

namespace tilegraph::kernels {
namespace {

constexpr int kLargestExponent = 14;       // of a scaled weight; float16 ends below 2^16
constexpr double kWidestSpread = 0x1p20;   // keeps every row clear of float16's subnormals
constexpr double kFarthestScale = 0x1p80;  // keeps the factor and the unit clear of float32's
// The squared row sums over the squared weights. Random signs give 1, and a single sign more.
constexpr double kLeastSurviving = 0.7;

float NearestBFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

}  // namespace

std::optional<WeightScale> ScaleForTiles(const Csr& matrix) {
  const CsrView view = matrix.view();
  double squares = 0, squared_sums = 0, rounded_products = 0;
  double largest = 0, faintest_row = std::numeric_limits<double>::max();
  // On one thread, so that the sums, and with them the unit, never depend on the thread count.
  for (int32_t row = 0; row < matrix.rows; ++row) {
    double sum = 0, row_largest = 0;
    for (int32_t i = matrix.offsets[row]; i < matrix.offsets[row + 1]; ++i) {
      const auto weight = WeightOf<double>(view, i);
      const float high = NearestBFloat16(weight);
      sum += weight;
      squares += weight * weight;
      rounded_products += weight * (high + NearestBFloat16(static_cast<float>(weight) - high));
      row_largest = std::max(row_largest, std::abs(weight));
    }
    squared_sums += sum * sum;
    largest = std::max(largest, row_largest);
    if (row_largest > 0) faintest_row = std::min(faintest_row, row_largest);
  }
  const bool in_range = largest > 1 / kFarthestScale && largest < kFarthestScale &&
                        faintest_row * kWidestSpread >= largest;
  if (!in_range || !(squared_sums >= kLeastSurviving * squares)) return std::nullopt;
  const float factor = std::ldexp(1.F, kLargestExponent - std::ilogb(largest));
  return WeightScale{factor, static_cast<float>(squares / rounded_products / factor)};
}

}  // namespace tilegraph::kernels
