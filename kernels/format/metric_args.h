#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels {

enum class Metric {
  kAccuracy,  // 1 if a row's first largest output is at its class, and none is NaN; otherwise 0
  kSmoothL1,  // of an output's difference d from its target: d²/2β if |d| < β, or else |d| − β/2
};

// Adds up a metric over all targets, in float64. A target that does not suit it counts as NaN.
struct MetricArgs {
  static constexpr int kMostParts = 1024;
  static constexpr int kLeastPartTargets = 256;

  Metric metric = Metric::kAccuracy;
  double beta = 1;
  int32_t width = 0;
  const float* outputs = nullptr;  // [rows, width]
  int64_t count = 0;               // of targets: one for each row if classes, else for each output
  const void* targets = nullptr;
  bool integers = false;    // the targets are int64, and not float64
  double bound = INFINITY;  // a target's magnitude must be below it
  double* sums = nullptr;   // [parts()], for the caller to add up

  constexpr int parts() const {
    return std::min<int64_t>(DivideUp(count, kLeastPartTargets), kMostParts);
  }

  constexpr double TargetAt(int64_t i) const {
    return integers ? static_cast<double>(static_cast<const int64_t*>(targets)[i])
                    : static_cast<const double*>(targets)[i];
  }

  constexpr bool Suits(double target) const {
    if (metric == Metric::kSmoothL1) return std::abs(target) < bound;
    return target >= 0 && target < width && target == static_cast<int32_t>(target);
  }

  constexpr double MeasureAt(int64_t i) const {
    const double target = TargetAt(i);
    if (!Suits(target)) return NAN;
    if (metric == Metric::kSmoothL1) {
      const double distance = std::abs(outputs[i] - target);
      return distance < beta ? distance * distance / (2 * beta) : distance - beta / 2;
    }
    const float* row = outputs + i * width;
    const auto wanted = static_cast<int32_t>(target);
    int32_t beaten = 0;  // counted without branches, so that it becomes vector code
    for (int32_t k = 0; k < width; ++k) {
      beaten += (row[k] < row[wanted]) | ((row[k] == row[wanted]) & (k >= wanted));
    }
    return beaten == width;
  }
};

}  // namespace tilegraph::kernels
