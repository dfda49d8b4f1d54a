#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/weight_parcel.h"

namespace tilegraph::kernels {

// The TC-block format. A window is a run of rows with its empty columns squeezed out, cut into
// stages of 64 columns. Each band of 64 rows in a stage is a tile: a bitmap that Tensor Cores
// multiply with the 64 rows of X which the stage names, a strip of 16 rows to a warp. A repeated
// entry takes a second column. Columns that the same bands use lie together, and empty tiles are
// left out.
//
// A stage's weights come in parcels. If it needs several, it is listed once for each, and has its
// tiles only the last time.
struct Tiles {
  static constexpr int kStripRows = 16;
  static constexpr int kBandRows = 64;
  static constexpr int kWindowRows = 128;  // which eight warps multiply at once
  static constexpr int kTallRows = 256;    // a binary window may have so many
  static constexpr int kStrips = kWindowRows / kStripRows;
  static constexpr int kMostBands = kTallRows / kBandRows;
  static constexpr int kStageColumns = 64;
  static constexpr int kTileWords = kBandRows * kStageColumns / 32;

  // Cells are stored as the threads of mma.m16n8k16 and wgmma hold them: one word each, in which
  // bits r and r + 16 are the two halves of the r-th of its sixteen A registers.
  static constexpr int WordOf(int row, int column) {
    return row / 16 * 32 + row % 8 * 4 + column % 8 / 2;
  }
  static constexpr int BitOf(int row, int column) {
    return column / 8 * 2 + row / 8 % 2 + column % 2 * 16;
  }

  // What a thread block multiplies before it stores: a window, or some of its columns.
  struct alignas(8) Task {
    int32_t first_stage, stages;  // with none, it only keeps later tasks in their turn
  };
  struct alignas(16) Contents {
    uint32_t bands;  // a bit for each that has a tile
    int32_t first_tile;
    int32_t first_block, blocks;  // of the parcel
  };
  struct Stage {
    int32_t columns[kStageColumns];  // repeats fill the one stage that is not full
    Contents contents;
  };
  struct alignas(8) Row {
    int32_t destination;  // a row of Y, or the number of rows plus a partial; -1 for none
    int32_t entries;
  };

  int32_t windows() const { return std::ssize(first_stages) - 1; }

  int window_rows = kWindowRows;
  std::vector<int32_t> rows;                // window after window
  std::vector<int32_t> first_stages = {0};  // of each window, and the end
  std::vector<Stage> stages;
  std::vector<uint32_t> bitmaps;
  std::vector<WeightParcel::Block> parcels;
};

// The arrays of Tiles and of its tasks, borrowed, in host or device memory.
struct TilesView {
  const Tiles::Task* tasks = nullptr;
  const Tiles::Row* rows = nullptr;
  const Tiles::Stage* stages = nullptr;
  const uint32_t* bitmaps = nullptr;
  const WeightParcel::Block* parcels = nullptr;  // null reads every entry as 1

  // Calls visit(column, stored weight) for each entry that a task has in one row of its window.
  template <typename Visit>
  constexpr void ForEachEntry(int64_t task, int row, Visit visit) const {
    const uint32_t band = 1U << row / Tiles::kBandRows;
    for (int i = 0; i < tasks[task].stages; ++i) {
      const auto& [columns, stage] = stages[tasks[task].first_stage + i];
      if (parcels != nullptr) {
        WeightParcel::ForEachWeight(parcels + stage.first_block, row,
                                    [&](int k, float weight) { visit(columns[k], weight); });
      } else if ((stage.bands & band) != 0) {
        const int64_t tile = stage.first_tile + std::popcount(stage.bands & (band - 1));
        const uint32_t* words = bitmaps + tile * Tiles::kTileWords;
        for (int word = Tiles::WordOf(row % Tiles::kBandRows, 0), k = 0; k < 8; ++word, k += 2) {
          for (uint32_t bits = words[word] >> Tiles::BitOf(row, 0) & 0x55555555; bits != 0;
               bits &= bits - 1) {
            // In device code, std::countr_zero compiles to a constant.
            const int bit = std::popcount((bits - 1) & ~bits);
            visit(columns[bit % 16 * 4 + k + bit / 16], 1.F);
          }
        }
      }
    }
  }
};

// Tiles `rows`, in that order. Weights are stored times `weight_factor`.
Tiles BuildTiles(const Csr& matrix, std::span<const int32_t> rows, int window_rows,
                 float weight_factor);

}  // namespace tilegraph::kernels
