#include "kernels/plan/launch.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels {
namespace {

// A packed copy of X pays once each of its rows is fetched this often.
constexpr int64_t kFetchesToPack = 6;
constexpr int64_t kFetchesToSplit = 32;  // where it only spares the tile kernel splitting floats

int64_t RowBytes(const SpmmArgs& args) { return int64_t{args.width} * SizeOf(args.type); }
bool WholePackets(const SpmmArgs& args) { return RowBytes(args) % kPacketBytes == 0; }
bool Adds(const SpmmArgs& args) {
  return args.reduce == Reduce::kSum || args.reduce == Reduce::kMean;
}

bool PacksToGather(const LayoutSummary& layout, const SpmmArgs& args) {
  return !WholePackets(args) && RowBytes(args) > kPacketBytes / 2 &&
         layout.gathered_entries >= kFetchesToPack * layout.cols;
}

// Tiles take as long for a few columns as for a whole slice, and longer if they scatter weights.
bool GatherIsFaster(const LayoutSummary& layout, const SpmmArgs& args) {
  if (!layout.weighted_tiles || !args.weighted) return args.width == 1;
  const bool thin = layout.tiled_entries < 5 * layout.tile_columns;
  return IsNarrow(args) || (thin && RowBytes(args) <= kGatherSliceBytes);
}

// The run of bundles, up to `longest`, that makes the blocks fill whole waves.
int RunForWholeWaves(int64_t bundles, int64_t slices, int64_t longest, const Gpu& gpu) {
  // Several waves let the blocks of many slices divide more evenly among the multiprocessors.
  const int64_t waves = std::max(DivideUp(DivideUp(bundles, longest) * slices, gpu.multiprocessors),
                                 DivideUp(slices, 8));
  const int64_t runs = std::max<int64_t>(1, waves * gpu.multiprocessors / slices);
  return std::min(DivideUp(bundles, runs), longest);
}

}  // namespace

LayoutSummary Summarize(const Csr& matrix, const LayoutPlan& plan, const Layout& layout) {
  const auto& [tiles, schedules, program, last_uses] = layout;
  const auto fetches_x = [](const Tiles::Stage& stage) { return stage.contents.bands != 0; };
  return {.rows = matrix.rows,
          .cols = matrix.cols,
          .weighted_tiles = !tiles.parcels.empty(),
          .tasks_dealt = schedules.size() > 1,
          .tile_columns = std::ranges::count_if(tiles.stages, fetches_x) * Tiles::kStageColumns,
          .tiled_entries = plan.tiled_entries,
          .bundles = std::ssize(program.bundle_offsets) - 1,
          .batches = program.bundle_offsets.back(),
          .gathered_rows = std::ssize(plan.gathered_rows),
          .gathered_entries = matrix.entries() - plan.tiled_entries,
          .last_uses = std::transform_reduce(last_uses.begin(), last_uses.end(), int64_t{0},
                                             std::plus(), std::popcount<uint32_t>)};
}

int64_t PackedRowBytes(const SpmmArgs& args) {
  const int64_t bytes = std::max<int64_t>(RowBytes(args), kPacketBytes);
  return RoundUp(bytes, std::min<int64_t>(std::bit_ceil<uint64_t>(bytes), kGatherSliceBytes));
}

bool UsesTiles(const LayoutSummary& layout, const SpmmArgs& args, Family family) {
  // A layer, which has options, would gain too little of its model's time to repay a second layout.
  if (!Adds(args) || (args.StoresAsIs() && GatherIsFaster(layout, args))) return false;
  return args.type == DType::kFloat16 || (args.type != DType::kFloat64 && TakesSplitFloats(family));
}

bool IsNarrow(const SpmmArgs& args) {
  return Adds(args) && args.width <= 8 && RowBytes(args) <= 32;
}

NarrowLaunch PlanNarrow(const LayoutSummary& layout, const SpmmArgs& args, const Gpu& gpu) {
  const int lanes = DivideUp(RowBytes(args), kPacketBytes);
  // Long runs waste less of their last turn, and short ones give a small matrix enough warps.
  const int64_t batches =
      std::clamp<int64_t>(layout.batches / (24 * gpu.multiprocessors), 6 / lanes, 24);
  return {.pack = PacksToGather(layout, args),
          .strand_lanes = lanes,
          .bundles_per_warp = static_cast<int>(DivideUp(batches * layout.bundles, layout.batches))};
}

GatherLaunch PlanGather(const LayoutSummary& layout, const SpmmArgs& args, const Gpu& gpu) {
  const int64_t slices = DivideUp(RowBytes(args), kGatherSliceBytes);
  const bool small = layout.bundles <= 5 * kResidentWarps * gpu.multiprocessors;
  const bool long_rows = layout.gathered_entries >= 128 * layout.gathered_rows;
  // Wide rows that are aligned to four bytes load nearly as fast as they are.
  const bool awkward = slices <= 2 || RowBytes(args) % 4 != 0 || long_rows;
  const bool pack = awkward && PacksToGather(layout, args);
  // A slice that ends inside a cache line shares it with the next.
  const bool whole_lines = RowBytes(args) % kGatherSliceBytes == 0;
  if (small || long_rows) {
    // Bound by the L1 cache, which hits most when one block has it to itself for a long run.
    const int longest = small ? kMaxBundlesPerBlock : kMaxBundlesPerBlock / 2;
    return {.pack = pack,
            .warps = kResidentWarps,
            .bundles_per_block = RunForWholeWaves(layout.bundles, slices, longest, gpu),
            .slice_by_slice = !small || whole_lines};
  }
  // Bound by memory. Small blocks keep the whole GPU on one stretch of rows, which suits L2.
  const bool streams = layout.last_uses <= 1.3 * layout.cols;  // rows of X come from memory once
  const int together = streams ? std::min<int64_t>(slices & -slices, kMaxSlicesPerBlock) : 1;
  const bool slice_by_slice = !streams && whole_lines;
  // Telling doubles the load instructions, which pays only where most fetches miss L2.
  const bool scattered =
      slice_by_slice && layout.last_uses - layout.cols > 0.35 * layout.gathered_entries;
  return {.pack = pack,
          .warps = kMaxSlicesPerBlock,
          .bundles_per_block = (scattered ? 1 : 2) * kMaxSlicesPerBlock / together,
          .slice_shift = std::countr_zero<unsigned>(together),
          .slice_by_slice = slice_by_slice,
          .prefetch = true,
          .tells_last_uses = scattered};
}

TileLaunch PlanTiles(const LayoutSummary& layout, const SpmmArgs& args, const Gpu& gpu) {
  const bool reused = layout.tile_columns >= kFetchesToPack * layout.cols;
  const bool pack =
      !WholePackets(args) || args.column_scale != nullptr ||
      (args.type == DType::kFloat32 && layout.tile_columns >= kFetchesToSplit * layout.cols);
  const bool weighted_floats =
      layout.weighted_tiles && args.weighted && args.type == DType::kFloat32;
  int slice_bytes = std::clamp<int64_t>(std::bit_ceil<uint64_t>(RowBytes(args)), kNarrowestSlice,
                                        WidestSlice(gpu.family, weighted_floats));
  const auto slices_of = [&](int bytes) -> int { return DivideUp(RowBytes(args), bytes); };
  TileLaunch launch{.pack = pack, .blocks = gpu.multiprocessors, .queued = !layout.tasks_dealt};
  if (launch.queued) {
    const bool slice_by_slice = reused && RowBytes(args) * layout.cols > gpu.l2_bytes;
    launch.slices_together = slice_by_slice ? 1 : slices_of(slice_bytes);
  } else {
    // Pairs of blocks cut fewer windows than single ones, and bits are quick to unpack twice.
    const bool halve = !layout.weighted_tiles && slice_bytes > kGatherSliceBytes &&
                       slices_of(slice_bytes) % 2 == 1 && slices_of(slice_bytes / 2) % 2 == 0;
    if (halve) slice_bytes /= 2;
    launch.in_pairs = slices_of(slice_bytes) % 2 == 0;
    launch.slices_together = launch.in_pairs ? 2 : 1;
  }
  launch.slice_bytes = slice_bytes;
  return launch;
}

int PlanCombineTeam(int32_t split_rows, int32_t most_partials, const SpmmArgs& args) {
  constexpr int64_t kEnoughThreads = 1 << 17;
  const int64_t packets = split_rows * DivideUp(RowBytes(args), kPacketBytes);
  const int64_t useful = std::min<int64_t>(most_partials / 4, kEnoughThreads / (packets + 1));
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(useful, 1, 32));
}

}  // namespace tilegraph::kernels
