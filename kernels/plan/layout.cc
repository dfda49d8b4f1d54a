#include "kernels/plan/layout.h"

#include <algorithm>

#include "kernels/format/arithmetic.h"
#include "kernels/format/last_uses.h"
#include "kernels/plan/locality.h"
#include "kernels/plan/tasks.h"

namespace tilegraph::kernels {
namespace {

// Cycles of one multiprocessor at width 128, between float16 and float32, as measured on an H100.
constexpr double kGatherStartCycles = 6'000;
double TileStartCycles(bool weighted) { return weighted ? 20'000 : 12'000; }

struct Cycles {
  double gathered, tiled;
};
Cycles CyclesOf(const RowGroup& window, bool weighted) {
  const double entries = window.entries, columns = window.columns;
  return {.gathered = (weighted ? 6.5 : 5.8) * entries + 4.5 * columns,
          .tiled = (weighted ? 0.45 * entries + 55 * columns : 14 * columns) + 5'500};
}

enum class Tiling { kNone, kWhereFaster, kAll };

// Each kernel that runs at all pays for its start, so a small graph takes only one.
Tiling ChooseTiling(std::span<const RowGroup> windows, bool weighted, const Gpu& gpu) {
  double none = kGatherStartCycles * gpu.multiprocessors;
  double all = TileStartCycles(weighted) * gpu.multiprocessors;
  double mixed = none + all;
  for (const RowGroup& window : windows) {
    const auto [gathered, tiled] = CyclesOf(window, weighted);
    none += gathered;
    all += tiled;
    mixed += std::min(gathered, tiled);
  }
  // Apart, neither kernel finds in L2 the rows of X that the other has just fetched.
  if (1.1 * mixed < std::min(none, all)) return Tiling::kWhereFaster;
  return all < none ? Tiling::kAll : Tiling::kNone;
}

// No piece of work is longer than a warp's even share, unless that is very short.
GatherShape ShapeFor(int64_t words, const Gpu& gpu) {
  const int64_t share = words / GatherProgram::kStrands / (gpu.multiprocessors * kResidentWarps);
  const auto steps = [&](int64_t least, int64_t most) {
    return static_cast<int>(RoundUp(std::clamp(share, least, most), GatherProgram::kBatchSteps));
  };
  // A row leaves its last step for the store.
  return {.bundle_steps = steps(8, 24),
          .strand_entries = steps(8, 32) - 1,
          .piece_entries = (steps(32, 256) - 1) * GatherProgram::kStrands};
}

int64_t EntriesOf(const Csr& matrix, std::span<const int32_t> rows) {
  int64_t entries = 0;
  for (const int32_t row : rows) entries += std::ssize(matrix.Row(row));
  return entries;
}

LayoutPlan PlanGathering(const Csr& matrix, std::vector<int32_t> rows, const Gpu& gpu) {
  const int64_t words = EntriesOf(matrix, rows) + std::ssize(rows);
  // Half of L2 holds X, as each of its two partitions has a copy. A line that is needed again
  // within two to four times as many fetches as that half has lines is worth keeping.
  const int64_t period = RoundUp(gpu.l2_bytes / kGatherSliceBytes, GatherProgram::kBatchWords);
  return {.gathered_rows = std::move(rows),
          .gather_shape = ShapeFor(words, gpu),
          .last_use_period = words > 2 * period ? period : 0};
}

}  // namespace

LayoutPlan PlanWithoutTiles(const Csr& matrix, std::span<const int32_t> order, const Gpu& gpu) {
  return PlanGathering(matrix, {order.begin(), order.end()}, gpu);
}

LayoutPlan PlanLayout(const Csr& matrix, std::span<const int32_t> order, const Gpu& gpu) {
  const bool weighted = !matrix.binary();
  if (weighted && !TakesSplitFloats(gpu.family)) return PlanWithoutTiles(matrix, order, gpu);
  const std::vector<RowGroup> windows = MeasureGroups(matrix, order, Tiles::kWindowRows);
  const Tiling tiling = ChooseTiling(windows, weighted, gpu);
  if (tiling == Tiling::kNone) return PlanWithoutTiles(matrix, order, gpu);
  const std::optional<WeightScale> scale = weighted ? ScaleForTiles(matrix) : WeightScale();
  if (!scale) return PlanWithoutTiles(matrix, order, gpu);

  std::vector<RowGroup> tiled_windows;
  std::vector<int32_t> tiled, gathered;
  for (const RowGroup& window : windows) {
    const Cycles cycles = CyclesOf(window, weighted);
    const bool tile = tiling == Tiling::kAll || cycles.tiled < cycles.gathered;
    if (tile) tiled_windows.push_back(window);
    auto& rows = tile ? tiled : gathered;
    rows.insert(rows.end(), window.rows.begin(), window.rows.end());
  }
  if (OrderForTiles(matrix, tiled))
    tiled_windows = MeasureGroups(matrix, tiled, Tiles::kWindowRows);
  LayoutPlan plan = PlanGathering(matrix, std::move(gathered), gpu);
  plan.windows = ShareOut(std::move(tiled_windows), weighted, gpu);
  plan.weight_scale = *scale;
  plan.tiled_entries = EntriesOf(matrix, tiled);
  return plan;
}

Layout BuildLayout(const Csr& matrix, const LayoutPlan& plan) {
  Layout layout;
  layout.tiles = BuildTiles(matrix, plan.windows, plan.weight_scale.factor, layout.split_rows);
  layout.program =
      BuildGatherProgram(matrix, plan.gathered_rows, plan.gather_shape, layout.split_rows);
  if (plan.last_use_period > 0) {
    layout.last_uses = MarkLastUses(layout.program.words, matrix.cols, plan.last_use_period);
  }
  return layout;
}

}  // namespace tilegraph::kernels
