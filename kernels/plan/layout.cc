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
double TileStartCycles(bool weighted) { return weighted ? 20'000 : 16'000; }
constexpr double kStoreCycles = 3'300;  // of one window
// For each row of X, on average: odd widths and the options of GNN layers cost tiles more.
constexpr double kOptionCycles = 12;

constexpr int kStagesForTallWindows = 8;

struct Cycles {
  double gathered, tiled;
};
Cycles CyclesOf(const RowGroup& window, bool weighted) {
  const double entries = window.entries, columns = window.columns;
  return {.gathered = (weighted ? 6.5 : 5.8) * entries + 4.5 * columns,
          .tiled = std::max(kStoreCycles,
                            (weighted ? 1.2 * entries + 17 * columns : 14 * columns) + 800)};
}

enum class Tiling { kNone, kWhereFaster, kAll };

// Each kernel that runs at all pays for its start, so a small graph takes only one.
Tiling ChooseTiling(const Csr& matrix, std::span<const RowGroup> windows, const Gpu& gpu) {
  const bool weighted = !matrix.binary();
  double none = kGatherStartCycles * gpu.multiprocessors;
  double all = TileStartCycles(weighted) * gpu.multiprocessors + kOptionCycles * matrix.cols;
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
  // within three to five times as many fetches as that half has lines is worth keeping.
  const int64_t period =
      RoundUp(5 * gpu.l2_bytes / 4 / kGatherSliceBytes, GatherProgram::kBatchWords);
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
  if (weighted && !TilesTakeWeights(gpu)) return PlanWithoutTiles(matrix, order, gpu);
  const std::vector<RowGroup> windows = MeasureGroups(matrix, order, Tiles::kWindowRows);
  const Tiling tiling = ChooseTiling(matrix, windows, gpu);
  if (tiling == Tiling::kNone) return PlanWithoutTiles(matrix, order, gpu);
  const std::optional<WeightScale> scale = weighted ? ScaleForTiles(matrix) : WeightScale();
  if (!scale) return PlanWithoutTiles(matrix, order, gpu);

  std::vector<int32_t> tiled, gathered;
  int64_t tiled_windows = 0, stages = 0;
  for (const RowGroup& window : windows) {
    const Cycles cycles = CyclesOf(window, weighted);
    const bool tile = tiling == Tiling::kAll || cycles.tiled < cycles.gathered;
    if (tile) ++tiled_windows, stages += DivideUp(window.columns, Tiles::kStageColumns);
    auto& rows = tile ? tiled : gathered;
    rows.insert(rows.end(), window.rows.begin(), window.rows.end());
  }
  OrderForTiles(matrix, tiled);
  LayoutPlan plan = PlanGathering(matrix, std::move(gathered), gpu);
  plan.blocks = gpu.multiprocessors;
  // Tall windows fetch up to a third less of X, but are coarser to share out, and slower to store.
  if (!weighted && FillsAQueue(stages, tiled_windows, plan.blocks) &&
      stages >= kStagesForTallWindows * tiled_windows) {
    plan.window_rows = Tiles::kTallRows;
  }
  plan.weight_scale = *scale;
  plan.tiled_entries = EntriesOf(matrix, tiled);
  plan.tiled_rows = std::move(tiled);
  return plan;
}

Layout BuildLayout(const Csr& matrix, const LayoutPlan& plan) {
  Layout layout;
  std::vector<SplitRow> split_rows;
  layout.program = BuildGatherProgram(matrix, plan.gathered_rows, plan.gather_shape, split_rows);
  const Tiles& tiles = layout.tiles =
      BuildTiles(matrix, plan.tiled_rows, plan.window_rows, plan.weight_scale.factor);
  if (plan.tiled_rows.empty()) {
    layout.schedules.push_back({.split_rows = std::move(split_rows)});
  } else if (FillsAQueue(std::ssize(tiles.stages), tiles.windows(), plan.blocks)) {
    layout.schedules.push_back(QueueTasks(matrix, tiles, plan.blocks, split_rows));
  } else {
    layout.schedules.push_back(DealTasks(matrix, tiles, plan.blocks, split_rows));
    layout.schedules.push_back(DealTasks(matrix, tiles, DivideUp(plan.blocks, 2), split_rows));
  }
  if (plan.last_use_period > 0) {
    layout.last_uses = MarkLastUses(layout.program.words, matrix.cols, plan.last_use_period);
  }
  return layout;
}

}  // namespace tilegraph::kernels
