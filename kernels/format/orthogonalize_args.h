#pragma once

#include <cmath>
#include <cstdint>

namespace tilegraph::kernels {

inline constexpr int32_t kMostBasisVectors = 4096;
inline constexpr int64_t kBasisAlignment = 16;  // elements, which make a cache line

// The dense part of a Lanczos step: makes one vector of a basis, w, orthogonal to the others and of
// length 1, or zeros if nothing is left of it.
//
// It takes three sweeps. The first measures w along the vectors that the recurrence couples it to.
// The second removes those parts, and measures what rounding left along all vectors. The third
// removes that, and scales.
struct OrthogonalizeArgs {
  int64_t length = 0;         // of a vector; a multiple of kBasisAlignment
  double* basis = nullptr;    // [count, length]
  int32_t count = 0;          // at most kMostBasisVectors
  int32_t first_coupled = 0;  // w has next to nothing along the vectors before this one
  int32_t source = 0;         // the coupled vector that w was made from, or `target` without one
  int32_t target = 0;         // w itself; not before first_coupled
  // [2]: receives w's part along the source, and the length of what was left.
  double* coefficients = nullptr;

  constexpr double* vector(int32_t index) const { return basis + index * length; }
};

// What is left of a vector once orthogonal parts are removed, from the squares of both. It is
// exact enough because the second sweep leaves those parts tiny. A NaN stays one.
constexpr double RemainingLength(double whole, double parts) {
  return whole < parts ? 0 : std::sqrt(whole - parts);
}

}  // namespace tilegraph::kernels
