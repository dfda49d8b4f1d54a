#pragma once

#include <optional>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Tensor Cores take a weight as two 16-bit numbers that nearly add up to it.
struct WeightScale {
  float factor = 1;  // a power of two that brings the weights into the range of float16
  float unit = 1;    // undoes the factor, and the rounding's bias where many weights are the same
};

// None if the weights cannot bear that rounding: they are not finite, their rows differ too much in
// size, or they cancel as a Laplacian's do, which magnifies the rounding of X too.
std::optional<WeightScale> ScaleForTiles(const Csr& matrix);

}  // namespace tilegraph::kernels
