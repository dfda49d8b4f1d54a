#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/gather_program.h"
#include "kernels/format/tiles.h"
#include "kernels/plan/gpu.h"

namespace tilegraph::kernels {

// What one multiprocessor runs at once.
inline constexpr int kResidentWarps = 32;  // of the gather kernel
inline constexpr int kResidentTileBlocks = 2;

// How the rows of one matrix are shared between the two kernels.
struct LayoutPlan {
  std::vector<Window> windows;  // they borrow the order that the plan was made from
  std::vector<int32_t> gathered_rows;
  GatherShape gather_shape{};
  int64_t tiled_entries = 0;
  bool streams = false;  // as StreamsOnce
};

// Tiles the windows whose rows share enough columns to pay for it, and gathers the others.
LayoutPlan PlanLayout(const Csr& matrix, std::span<const int32_t> order, const Gpu& gpu);

LayoutPlan PlanWithoutTiles(const Csr& matrix, std::span<const int32_t> order, const Gpu& gpu);

}  // namespace tilegraph::kernels
