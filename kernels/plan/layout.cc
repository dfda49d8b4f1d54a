#include "kernels/plan/layout.h"

#include <algorithm>

#include "kernels/format/arithmetic.h"
#include "kernels/plan/locality.h"

namespace tilegraph::kernels {
namespace {

constexpr int kMinTaskStages = 6;
// Tensor Cores round their sums towards zero, so a task is kept too short for that to build up.
constexpr int kMaxTaskStages = 256;

// Cycles of one multiprocessor at width 128, between float16 and float32, as measured on an H100.
constexpr double kGatherStartCycles = 6'000;
constexpr double kTileStartCycles = 15'000;
double GatherCycles(const RowGroup& window) { return 5.8 * window.entries + 4.5 * window.columns; }
double TileCycles(const RowGroup& window) { return 14.0 * window.columns + 5'500; }

int64_t StagesOf(const RowGroup& window) {
  return std::max<int64_t>(1, DivideUp(window.columns, Tiles::kStageColumns));
}

enum class Tiling { kNone, kWhereFaster, kAll };

// Each kernel that runs at all pays for its start, so a small graph takes only one.
Tiling ChooseTiling(std::span<const RowGroup> windows, const Gpu& gpu) {
  double none = kGatherStartCycles * gpu.multiprocessors;
  double all = kTileStartCycles * gpu.multiprocessors;
  double mixed = none + all;
  for (const RowGroup& window : windows) {
    none += GatherCycles(window);
    all += TileCycles(window);
    mixed += std::min(GatherCycles(window), TileCycles(window));
  }
  // Apart, neither kernel finds in L2 the rows of X that the other has just fetched.
  if (1.1 * mixed < std::min(none, all)) return Tiling::kWhereFaster;
  return all < none ? Tiling::kAll : Tiling::kNone;
}

// Splitting a window costs a pass over its partials, so tasks are no shorter than it takes to give
// every multiprocessor one.
int64_t ShortestTask(std::span<const RowGroup> windows, const Gpu& gpu) {
  const auto tasks = [&](int64_t stages) {
    int64_t count = 0;
    for (const RowGroup& window : windows) count += DivideUp(StagesOf(window), stages);
    return count;
  };
  int64_t stages = kMinTaskStages;
  while (stages < kMaxTaskStages / 4 && tasks(stages) > gpu.multiprocessors) ++stages;
  return stages;
}

// Tasks get shorter towards the end of the launch, so that all multiprocessors finish together.
std::vector<Window> ShareOut(std::span<const RowGroup> groups, const Gpu& gpu) {
  int64_t remaining = 0;
  for (const RowGroup& group : groups) remaining += StagesOf(group);
  const int64_t shortest = ShortestTask(groups, gpu);
  std::vector<Window> windows;
  for (const RowGroup& group : groups) {
    const int64_t longest = std::clamp<int64_t>(
        remaining / (gpu.multiprocessors * kResidentTileBlocks), shortest, kMaxTaskStages);
    windows.push_back({group.rows, static_cast<int>(DivideUp(StagesOf(group), longest))});
    remaining -= StagesOf(group);
  }
  return windows;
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

}  // namespace

LayoutPlan PlanWithoutTiles(const Csr& matrix, std::span<const int32_t> order, const Gpu& gpu) {
  return {.gathered_rows = {order.begin(), order.end()},
          .gather_shape = ShapeFor(int64_t{matrix.entries()} + matrix.rows, gpu),
          .streams = StreamsOnce(matrix, order)};
}

LayoutPlan PlanLayout(const Csr& matrix, std::span<const int32_t> order, const Gpu& gpu) {
  // Weights would have to be rounded for the Tensor Cores, and those that cancel cannot bear that.
  if (!matrix.binary()) return PlanWithoutTiles(matrix, order, gpu);
  const std::vector<RowGroup> windows = MeasureGroups(matrix, order, Tiles::kWindowRows);
  const Tiling tiling = ChooseTiling(windows, gpu);
  LayoutPlan plan{.streams = StreamsOnce(matrix, order)};
  std::vector<RowGroup> tiled;
  for (const RowGroup& window : windows) {
    if (tiling == Tiling::kAll ||
        (tiling == Tiling::kWhereFaster && TileCycles(window) < GatherCycles(window))) {
      tiled.push_back(window);
      plan.tiled_entries += window.entries;
    } else {
      plan.gathered_rows.insert(plan.gathered_rows.end(), window.rows.begin(), window.rows.end());
    }
  }
  plan.windows = ShareOut(tiled, gpu);
  plan.gather_shape =
      ShapeFor(matrix.entries() - plan.tiled_entries + std::ssize(plan.gathered_rows), gpu);
  return plan;
}

}  // namespace tilegraph::kernels
