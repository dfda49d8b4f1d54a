#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/gather_program.h"
#include "kernels/format/tile_weights.h"
#include "kernels/format/tiles.h"
#include "kernels/plan/gpu.h"
#include "kernels/plan/tasks.h"

namespace tilegraph::kernels {

inline constexpr int kGatherSliceBytes = 128;  // one cache line
inline constexpr int kResidentWarps = 32;      // of the gather kernel, on one multiprocessor

// How the rows of one matrix are shared between the two kernels.
struct LayoutPlan {
  std::vector<int32_t> tiled_rows;
  int window_rows = Tiles::kWindowRows;
  int blocks = 0;  // of the tile kernel
  WeightScale weight_scale;
  std::vector<int32_t> gathered_rows;
  GatherShape gather_shape{};
  int64_t tiled_entries = 0;
  int64_t last_use_period = 0;  // for MarkLastUses, or 0 where L2 holds all that is fetched
};

// A plan, carried out in host memory.
struct Layout {
  Tiles tiles;
  // One queue, or one deal for single blocks and one for pairs, which share two slices of the
  // width. Their split rows begin with the program's.
  std::vector<Schedule> schedules;
  GatherProgram program;
  std::vector<uint32_t> last_uses;  // among the program's words
};

// Tiles the windows whose rows share enough columns to pay for it, and gathers the others.
LayoutPlan PlanLayout(const Csr& matrix, std::span<const int32_t> order, const Gpu& gpu);

LayoutPlan PlanWithoutTiles(const Csr& matrix, std::span<const int32_t> order, const Gpu& gpu);

Layout BuildLayout(const Csr& matrix, const LayoutPlan& plan);

}  // namespace tilegraph::kernels
