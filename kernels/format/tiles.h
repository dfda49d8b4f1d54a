#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/arithmetic.h"
#include "kernels/format/csr.h"
#include "kernels/format/split_row.h"

namespace tilegraph::kernels {

// The TC-block format. A window is 128 rows with its empty columns squeezed out, cut into stages
// of 64 columns. Each band of 64 rows in a stage is a tile: a bitmap that a Tensor Core multiplies
// with the 64 rows of X which the stage names. A repeated entry takes a second column. Columns that
// the same bands use lie together, and empty tiles are left out.
//
// A strip is the 16 rows of a task that one warp multiplies. Its bitmaps are one stream, tile after
// tile. So are its weights: word by word, from the lowest set bit up, in whole packets for a tile.
struct Tiles {
  static constexpr int kWindowRows = 128;
  static constexpr int kBandRows = 64;
  static constexpr int kStripRows = 16;
  static constexpr int kStrips = kWindowRows / kStripRows;
  static constexpr int kStageColumns = 64;
  static constexpr int kStripWords = kStripRows * kStageColumns / 32;  // in one tile
  static constexpr int kMaxTaskStages = 256;

  // Cells are stored as the threads of mma.m16n8k16 and wgmma hold them: one word each, in which
  // bits r and r + 16 are the two halves of the r-th of its sixteen A registers.
  static constexpr int WordOf(int row, int column) {
    return row / 16 * 32 + row % 8 * 4 + column % 8 / 2;
  }
  static constexpr int BitOf(int row, int column) {
    return column / 8 * 2 + row / 8 % 2 + column % 2 * 16;
  }

  // The places that a word's weights take. A spare one spreads full words over the memory banks.
  static constexpr int PlacesFor(int bits) { return bits + (bits > 0 && bits % 8 == 0 ? 1 : 0); }
  static constexpr int kPacketWeights = 4;
  static constexpr int kSpareWeights = kStripWords * kPacketWeights;  // as warps read past the end

  // What one thread block multiplies: a window, or some of its columns.
  struct Task {
    int32_t first_stage, stages;
    int32_t window;
    int32_t first_partial, parts;  // if parts > 1, row r goes to partial first_partial + r · parts
  };
  struct Strip {
    int32_t first_tile;                   // in units of kStripWords
    int32_t first_packet;                 // of its weights
    uint32_t tiled[kMaxTaskStages / 32];  // a bit for each stage in which it has a tile

    constexpr bool HasTile(int stage) const { return (tiled[stage / 32] >> stage % 32 & 1) != 0; }
  };
  struct alignas(8) Row {
    int32_t row;  // -1 past the end of a window that is not full
    int32_t entries;
  };

  std::vector<Task> tasks;
  std::vector<Strip> strips;     // kStrips per task
  std::vector<Row> rows;         // kWindowRows per window
  std::vector<int32_t> columns;  // kStageColumns per stage; repeats fill the last of a task
  std::vector<uint32_t> bitmaps;
  std::vector<float> weights;
};

// The arrays of Tiles, borrowed, in host or device memory.
struct TilesView {
  const Tiles::Task* tasks = nullptr;
  const Tiles::Strip* strips = nullptr;
  const Tiles::Row* rows = nullptr;
  const int32_t* columns = nullptr;
  const uint32_t* bitmaps = nullptr;
  const float* weights = nullptr;  // null reads every entry as 1

  constexpr const Tiles::Strip& StripOf(int64_t task, int row) const {
    return strips[task * Tiles::kStrips + row / Tiles::kStripRows];
  }

  // Calls visit(column, stored weight) for each entry that a task has in one row of its window.
  template <typename Visit>
  constexpr void ForEachEntry(int64_t task, int row, Visit visit) const {
    const Tiles::Strip& strip = StripOf(task, row);
    const uint32_t* words = bitmaps + int64_t{strip.first_tile} * Tiles::kStripWords;
    int64_t place = int64_t{strip.first_packet} * Tiles::kPacketWeights;
    for (int stage = 0; stage < tasks[task].stages; ++stage) {
      if (!strip.HasTile(stage)) continue;
      const int32_t* names =
          columns + (int64_t{tasks[task].first_stage} + stage) * Tiles::kStageColumns;
      for (int word = 0; word < Tiles::kStripWords; ++word) {
        const uint32_t bits = *words++;
        for (int k = 0; word / 4 == row % 8 && k < Tiles::kStageColumns; ++k) {
          const uint32_t bit = 1U << Tiles::BitOf(row, k);
          if (Tiles::WordOf(row % Tiles::kStripRows, k) != word || (bits & bit) == 0) continue;
          visit(names[k],
                weights == nullptr ? 1 : weights[place + std::popcount(bits & (bit - 1))]);
        }
        place += Tiles::PlacesFor(std::popcount(bits));
      }
      place = RoundUp(place, Tiles::kPacketWeights);
    }
  }
};

struct Window {
  std::vector<int32_t> rows;
  int parts = 1;  // the number of tasks that share it, none with more than kMaxTaskStages
};

// Tiles `windows`, and appends the rows of shared ones to `split_rows`. Weights are stored times
// `weight_factor`.
Tiles BuildTiles(const Csr& matrix, std::span<const Window> windows, float weight_factor,
                 std::vector<SplitRow>& split_rows);

}  // namespace tilegraph::kernels
