#pragma once

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

struct MatrixRecipe {
  std::string name;
  int rows = 0, cols = 0;
  double mean_degree = 0;  // columns are drawn with repeats, unless `distinct`
  int block = 0;           // if set, rows draw from their own block of this many columns
  int hub_entries = 0;     // further entries of one row
  bool shuffled = false;   // hides the blocks
  int dense_rows = 0;      // the first ones get 100 more entries
  bool distinct = false;
};

// Dense enough for tiles on any GPU, even with weights.
inline const MatrixRecipe kDense{
    .name = "Dense", .rows = 2000, .cols = 1500, .mean_degree = 700, .distinct = true};

// Shapes that between them reach every path of every kernel.
std::vector<MatrixRecipe> EveryShape();

// Matrices, with the type of their weights, that a GPU of two multiprocessors and a small L2 cache
// lays out as it would much larger ones.
std::vector<std::pair<MatrixRecipe, std::optional<DType>>> LargeShapes();

// Without a type the matrix is binary.
Csr RandomMatrix(const MatrixRecipe& recipe, std::mt19937& random,
                 std::optional<DType> value_type = std::nullopt);

}  // namespace tilegraph::kernels
