#pragma once

#include <cstdint>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// A position of a matrix, and the values there and in its mirror image, with repeats added up.
struct Asymmetry {
  int32_t row = 0;
  int32_t column = 0;
  double value = 0;
  double mirror = 0;

  // Their difference, relative to the larger.
  double size() const;
};

// Where a real square matrix differs most from its transpose. Values that are not finite count as
// equal to any.
Asymmetry LargestAsymmetry(const Csr& matrix);

}  // namespace tilegraph::kernels
