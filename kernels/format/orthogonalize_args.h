#pragma once

#include <cmath>
#include <cstdint>

namespace tilegraph::kernels {

inline constexpr int32_t kMostBasisVectors = 4096;

// The dense part of a Lanczos step: makes w orthogonal to the first `count` vectors of a basis, and
// appends it with length 1, or as zeros if nothing is left of it.
//
// It takes three sweeps. The first measures w along the vectors that the recurrence couples it to.
// The second removes those parts, and measures what rounding left along all vectors. The third
// removes that, and scales.
struct OrthogonalizeArgs {
  int64_t length = 0;         // of a vector
  int64_t stride = 0;         // from one vector to the next
  double* basis = nullptr;    // [count + 1, stride]
  int32_t count = 0;          // below kMostBasisVectors
  int32_t first_coupled = 0;  // w has next to nothing along the vectors before this one
  double* w = nullptr;        // overwritten
  // [2]: receives w's part along the last vector (0 without one), and the length of what was left.
  double* coefficients = nullptr;

  constexpr double* vector(int32_t index) const { return basis + index * stride; }
};

// What is left of a vector once orthogonal parts are removed, from the squares of both. It is
// exact enough because the second sweep leaves those parts tiny. A NaN stays one.
constexpr double RemainingLength(double whole, double parts) {
  return whole < parts ? 0 : std::sqrt(whole - parts);
}

}  // namespace tilegraph::kernels
