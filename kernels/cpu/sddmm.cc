#include <algorithm>
#include <bit>
#include <span>

#include "kernels/cpu/algebra.h"
#include "kernels/cpu/instruction_sets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sddmm.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilegraph::kernels::cpu::HWY_NAMESPACE {

template <typename T>
void ScoreTilesOf(const SddmmArgs& args, int64_t begin, int64_t end) {
  const int64_t width = args.width;
  const T *x = static_cast<const T*>(args.x), *y = static_cast<const T*>(args.y);
  for (int64_t i = begin; i < end; ++i) {
    const ScoreTile &tile = args.tiles[i], &ahead = args.tiles[std::min(i + 1, end - 1)];
    for (const int32_t column : ahead.columns) PrefetchElements(y + column * width, width);
    for (uint32_t cells = tile.cells; cells != 0; cells &= cells - 1) {
      const int cell = std::countr_zero(cells);
      const int r = cell / ScoreTile::kColumns, c = cell % ScoreTile::kColumns;
      const int32_t entry = tile.EntryOf(r, c);
      static_cast<T*>(args.scores)[args.order ? args.order[entry] : entry] =
          Dot(x + tile.rows[r] * width, y + tile.columns[c] * width, args.width);
    }
  }
}

void ScoreTiles(const SddmmArgs& args, int64_t begin, int64_t end) {
  (args.type == DType::kFloat64 ? ScoreTilesOf<double> : ScoreTilesOf<float>)(args, begin, end);
}

}  // namespace tilegraph::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelElements = 1 << 14;
constexpr int64_t kChunkTiles = 64;

}  // namespace

HWY_EXPORT(ScoreTiles);

void Run(const SddmmArgs& args) {
  const int64_t count = std::ssize(args.tiles);
#pragma omp parallel for schedule(dynamic) if (count * args.width > kParallelElements)
  for (int64_t first = 0; first < count; first += kChunkTiles) {
    HWY_DYNAMIC_DISPATCH(ScoreTiles)(args, first, std::min(first + kChunkTiles, count));
  }
}

}  // namespace tilegraph::kernels::cpu
#endif
