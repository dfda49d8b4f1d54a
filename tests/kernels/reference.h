#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/spmm_args.h"

namespace tilegraph::kernels {

// SpmmArgs in float64. An empty vector is left out.
struct Operands {
  DType type = DType::kFloat32;
  int width = 0;
  Reduce reduce = Reduce::kSum;
  bool weighted = true;
  Activation activation = Activation::kNone;
  std::vector<double> x, row_scale, column_scale, self, self_scale, bias;
};

std::vector<std::byte> Encode(const std::vector<double>& values, DType type);
std::vector<double> Decode(const std::vector<std::byte>& bytes, DType type);

// The product by a plain loop.
std::vector<double> Reference(const Csr& matrix, const Operands& operands);

// NaN and Inf are where the reference has them, and the rest is within the type's error bound.
testing::AssertionResult Agrees(const std::vector<double>& result,
                                const std::vector<double>& reference, DType type);

}  // namespace tilegraph::kernels
