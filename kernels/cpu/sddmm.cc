#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "kernels/cpu/algebra.h"

namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelElements = 1 << 14;
constexpr int kLineBytes = 64;

template <typename T>
T Dot(const T* x, const T* y, int width) {
  constexpr int kLanes = kLineBytes / sizeof(T);  // several vectors, so that additions overlap
  std::array<T, kLanes> sums{};
  int c = 0;
  for (; c + kLanes <= width; c += kLanes) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += x[c + lane] * y[c + lane];
  }
  return std::inner_product(x + c, x + width, y + c, std::reduce(sums.begin(), sums.end()));
}

template <typename T>
void ScoreTiles(const SddmmArgs& args) {
  const int64_t width = args.width, count = std::ssize(args.tiles);
  const T *x = static_cast<const T*>(args.x), *y = static_cast<const T*>(args.y);
#pragma omp parallel for schedule(dynamic, 64) if (count * width > kParallelElements)
  for (int64_t i = 0; i < count; ++i) {
    const ScoreTile &tile = args.tiles[i], &ahead = args.tiles[std::min(i + 1, count - 1)];
    for (const int32_t column : ahead.columns) {
      for (int64_t c = 0; c < width; c += kLineBytes / sizeof(T)) {
        __builtin_prefetch(y + column * width + c);
      }
    }
    for (uint32_t cells = tile.cells; cells != 0; cells &= cells - 1) {
      const int cell = std::countr_zero(cells);
      const int r = cell / ScoreTile::kColumns, c = cell % ScoreTile::kColumns;
      const int32_t entry = tile.EntryOf(r, c);
      static_cast<T*>(args.scores)[args.order ? args.order[entry] : entry] =
          Dot(x + tile.rows[r] * width, y + tile.columns[c] * width, args.width);
    }
  }
}

}  // namespace

void Run(const SddmmArgs& args) {
  (args.type == DType::kFloat64 ? ScoreTiles<double> : ScoreTiles<float>)(args);
}

}  // namespace tilegraph::kernels::cpu
