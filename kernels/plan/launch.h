#pragma once

#include <cstdint>

#include "kernels/format/spmm_args.h"
#include "kernels/plan/gpu.h"
#include "kernels/plan/layout.h"

// How one product is launched. Both kernels cut the width into slices, and a block takes one or a
// few. Where rows of X are needed again later, finishing one slice before the next keeps more of
// them in L2; where X streams past once, taking slices together reads memory in longer runs.
namespace tilegraph::kernels {

inline constexpr int kMaxSlicesPerBlock = 4;
inline constexpr int kMaxBundlesPerBlock = 1024;

// What is known of a layout when a product is launched.
struct LayoutSummary {
  int32_t rows = 0;
  int32_t cols = 0;
  bool weighted_tiles = false;
  bool tasks_dealt = false;
  int64_t tile_columns = 0;
  int64_t tiled_entries = 0;
  int64_t bundles = 0;
  int64_t batches = 0;
  int64_t gathered_rows = 0;
  int64_t gathered_entries = 0;
  int64_t last_uses = 0;  // each stands for a fetch from memory
};

LayoutSummary Summarize(const Csr& matrix, const LayoutPlan& plan, const Layout& layout);

struct GatherLaunch {
  bool pack;  // first copy X to rows that are whole packets
  int warps;
  int bundles_per_block;
  int slice_shift;  // a block takes 2^slice_shift slices
  bool slice_by_slice;
  bool prefetch;         // a block asks for all of its words at the start
  bool tells_last_uses;  // so that L2 keeps the rows of X which are needed again soon
};

// Of the gather kernel for rows that leave much of a cache line empty.
struct NarrowLaunch {
  bool pack;
  int strand_lanes;  // one for each packet of a row
  int bundles_per_warp;
};

struct TileLaunch {
  bool pack;  // first copy X to rows that are whole packets, scaled, and split if it is float32
  int blocks;
  int slice_bytes;
  int slices_together;  // that a task is run on before the next task
  bool queued;
  bool in_pairs;  // two blocks share a hand of dealt tasks
};

// In a packed copy of X, no row crosses more cache lines than it must.
int64_t PackedRowBytes(const SpmmArgs& args);

// Whether a tiled matrix uses its tiles for this product, and not a gather program of all its rows.
bool UsesTiles(const LayoutSummary& layout, const SpmmArgs& args, Family family);

bool IsNarrow(const SpmmArgs& args);

NarrowLaunch PlanNarrow(const LayoutSummary& layout, const SpmmArgs& args, const Gpu& gpu);
GatherLaunch PlanGather(const LayoutSummary& layout, const SpmmArgs& args, const Gpu& gpu);
TileLaunch PlanTiles(const LayoutSummary& layout, const SpmmArgs& args, const Gpu& gpu);

// How many threads share the partials of one packet: a power of two, up to a warp.
int PlanCombineTeam(int32_t split_rows, int32_t most_partials, const SpmmArgs& args);

}  // namespace tilegraph::kernels
