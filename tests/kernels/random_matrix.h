#pragma once

#include <random>
#include <string>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

struct MatrixRecipe {
  std::string name;
  int rows = 0, cols = 0;
  double mean_degree = 0;  // columns are drawn with repeats
  int block = 0;           // if set, rows draw from their own block of this many columns
  int hub_entries = 0;     // further entries of one row
  bool shuffled = false;   // hides the blocks
  int dense_rows = 0;      // the first ones get 100 more entries
};

// Shapes that between them reach every path of every kernel.
std::vector<MatrixRecipe> EveryShape();

// Without a type the matrix is binary.
Csr RandomMatrix(const MatrixRecipe& recipe, std::mt19937& random,
                 std::optional<DType> value_type = std::nullopt);

}  // namespace tilegraph::kernels
