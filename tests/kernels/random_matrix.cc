#include "tests/kernels/random_matrix.h"

#include <algorithm>
#include <numeric>

namespace tilegraph::kernels {

std::vector<MatrixRecipe> EveryShape() {
  return {{"NoRows", 0, 5},
          {"NoColumns", 7, 0},
          {"NoEntries", 40, 40},
          {"OneCell", 1, 1, 3},
          {"EmptyRows", 700, 300, 0.7},
          {"Hub", 150, 4000, 6, 0, 9000},
          {"Wide", 33, 2500, 40},
          {"Dense", 200, 900, 150},
          {"DenseWithHub", 131, 1500, 90, 0, 3000},
          {"HalfDense", 900, 400, 2, 0, 0, false, 256},
          {"Blocks", 777, 777, 30, 70},
          {"HiddenBlocks", 1400, 1400, 28, 100, 0, true}};
}

std::vector<std::pair<MatrixRecipe, std::optional<DType>>> LargeShapes() {
  return {{{"TallQueuedTiles", 1000, 6000, 200}, std::nullopt},
          {{.name = "ThinWeightedTiles",
            .rows = 512,
            .cols = 3000,
            .mean_degree = 350,
            .distinct = true},
           DType::kFloat64},
          {{.name = "FullWeightedTiles",
            .rows = 900,
            .cols = 900,
            .mean_degree = 500,
            .block = 130,
            .distinct = true},
           DType::kFloat32},
          {{"Scattered", 4000, 12'000, 15}, DType::kFloat32}};
}

Csr RandomMatrix(const MatrixRecipe& recipe, std::mt19937& random,
                 std::optional<DType> value_type) {
  std::vector<int32_t> label(std::max(recipe.rows, recipe.cols)), rows, columns;
  std::iota(label.begin(), label.end(), 0);
  if (recipe.shuffled) std::ranges::shuffle(label, random);
  std::uniform_real_distribution<double> unit;
  const int span = recipe.block > 0 ? recipe.block : recipe.cols;
  for (int row = 0; row < recipe.rows && recipe.cols > 0; ++row) {
    const int first = recipe.block > 0 ? row / span * span : 0;
    const int degree = static_cast<int>(unit(random) * (2 * recipe.mean_degree + 1)) +
                       (row == recipe.rows / 2 ? recipe.hub_entries : 0) +
                       (row < recipe.dense_rows ? 100 : 0);
    std::vector<bool> drawn(recipe.distinct ? span : 0);
    for (int i = 0; i < degree; ++i) {
      const int offset = random() % std::min(span, recipe.cols - first);
      if (recipe.distinct && drawn[offset]) continue;
      if (recipe.distinct) drawn[offset] = true;
      rows.push_back(label[row]);
      columns.push_back(label[first + offset]);
    }
  }
  std::vector<double> weights(rows.size());
  std::ranges::generate(weights, [&] { return 2 * unit(random) - 0.5; });
  Values values;
  if (value_type == DType::kFloat32) values = std::vector<float>(weights.begin(), weights.end());
  if (value_type == DType::kFloat64) values = weights;
  return CsrFromCoordinates<int32_t>(recipe.rows, recipe.cols, rows, columns, values).value();
}

}  // namespace tilegraph::kernels
