#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/split_row.h"

namespace tilegraph::kernels {

// The TC-block format. A window is 128 rows with its empty columns squeezed out, cut into stages
// of 64 columns. Each half of a stage is a tile: a 64 × 64 bitmap that a Tensor Core multiplies
// with the 64 rows of X which the stage names. A repeated entry takes a second column.
//
// A task's columns are ordered: those that only the upper half uses, those of both, and those of
// the lower half. Each half thus has tiles in one run of stages, and none is stored for the rest.
struct Tiles {
  static constexpr int kWindowRows = 128;
  static constexpr int kTileRows = 64;
  static constexpr int kStageColumns = 64;
  static constexpr int kTileWords = kTileRows * kStageColumns / 32;

  // A tile is stored as the threads of mma.m16n8k16 and wgmma hold it: one word each, in which bits
  // r and r + 16 are the two halves of the r-th of its sixteen A registers.
  static constexpr int WordOf(int row, int column) {
    return row / 16 * 32 + row % 8 * 4 + column % 8 / 2;
  }
  static constexpr int BitOf(int row, int column) {
    return column / 8 * 2 + row / 8 % 2 + column % 2 * 16;
  }

  // What one thread block multiplies: a window, or some of its columns.
  struct alignas(16) Task {
    int32_t first_stage, stages;
    int32_t upper_end;    // the upper half has tiles before this stage of the task
    int32_t lower_begin;  // and the lower half from this one on
    int32_t first_tile;
    int32_t window;
    int32_t first_partial, parts;  // if parts > 1, row r goes to partial first_partial + r · parts

    constexpr bool HasTile(int half, int stage) const {
      return half == 0 ? stage < upper_end : stage >= lower_begin;
    }
    constexpr int64_t TileOf(int half, int stage) const {
      return first_tile + stage + (half == 0 ? 0 : upper_end - lower_begin);
    }
  };
  struct alignas(8) Row {
    int32_t row;  // -1 past the end of a short window
    int32_t entries;
  };

  std::vector<Task> tasks;
  std::vector<Row> rows;         // kWindowRows per window
  std::vector<int32_t> columns;  // kStageColumns per stage; repeats fill the last of a task
  std::vector<uint32_t> bitmaps;
};

struct Window {
  std::span<const int32_t> rows;
  int parts = 1;  // the number of tasks that share it
};

// Tiles the pattern of `windows`, and appends the rows of shared ones to `split_rows`.
Tiles BuildTiles(const Csr& matrix, std::span<const Window> windows,
                 std::vector<SplitRow>& split_rows);

}  // namespace tilegraph::kernels
