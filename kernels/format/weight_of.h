#pragma once

#include <cstdint>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// The value of an entry of a real matrix, on the CPU or a GPU.
template <typename Real = float>
constexpr Real WeightOf(const CsrView& matrix, int32_t entry) {
  if (matrix.values == nullptr) return 1;
  return matrix.value_type == DType::kFloat32
             ? static_cast<Real>(static_cast<const float*>(matrix.values)[entry])
             : static_cast<Real>(static_cast<const double*>(matrix.values)[entry]);
}

}  // namespace tilegraph::kernels
