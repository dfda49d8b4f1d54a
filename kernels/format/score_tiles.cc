#include "kernels/format/score_tiles.h"

#include <algorithm>
#include <array>

#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels {
namespace {

constexpr int32_t kParallelEntries = 1 << 16;
constexpr int32_t kChunkRows = 256;  // a thread's turn
constexpr int32_t kNoColumn = INT32_MAX;

// Merges up to four rows.
void AppendTiles(const Csr& matrix, std::span<const int32_t> rows, std::vector<ScoreTile>& tiles) {
  ScoreTile tile{};
  std::array<int32_t, ScoreTile::kRows> next{}, end{}, heads{};
  for (size_t r = 0; r < ScoreTile::kRows; ++r) {
    tile.rows[r] = rows[std::min(r, rows.size() - 1)];
    end[r] = matrix.offsets[tile.rows[r] + 1];
    next[r] = r < rows.size() ? matrix.offsets[tile.rows[r]] : end[r];
  }
  while (next != end) {
    std::ranges::copy(next, tile.first_entries);
    tile.cells = 0;
    for (int c = 0; c < ScoreTile::kColumns; ++c) {
      for (int r = 0; r < ScoreTile::kRows; ++r) {
        heads[r] = next[r] < end[r] ? matrix.columns[next[r]] : kNoColumn;
      }
      const int32_t least = std::ranges::min(heads);
      tile.columns[c] = least == kNoColumn ? tile.columns[c - 1] : least;
      for (int r = 0; r < ScoreTile::kRows; ++r) {
        const uint32_t present = heads[r] == tile.columns[c] ? 1 : 0;
        tile.cells |= present << (r * ScoreTile::kColumns + c);
        next[r] += present;
      }
    }
    tiles.push_back(tile);
  }
}

// At most `count` rows, from `first` on.
std::span<const int32_t> Part(std::span<const int32_t> rows, size_t first, size_t count) {
  return rows.subspan(first, std::min(count, rows.size() - first));
}

}  // namespace

std::vector<ScoreTile> CutIntoScoreTiles(const Csr& matrix, std::span<const int32_t> row_order) {
  std::vector<int32_t> rows;
  for (const int32_t row : row_order) {
    if (!matrix.Row(row).empty()) rows.push_back(row);
  }
  std::vector<std::vector<ScoreTile>> chunks(DivideUp(std::ssize(rows), kChunkRows));
  const bool parallel = matrix.entries() > kParallelEntries;
  size_t count = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : count) if (parallel)
  for (size_t i = 0; i < chunks.size(); ++i) {
    const std::span<const int32_t> own = Part(rows, i * kChunkRows, kChunkRows);
    for (size_t first = 0; first < own.size(); first += ScoreTile::kRows) {
      AppendTiles(matrix, Part(own, first, ScoreTile::kRows), chunks[i]);
    }
    count += chunks[i].size();
  }
  std::vector<ScoreTile> tiles;
  tiles.reserve(count);
  for (std::vector<ScoreTile>& chunk : chunks) {
    tiles.insert(tiles.end(), chunk.begin(), chunk.end());
    chunk = std::vector<ScoreTile>();
  }
  return tiles;
}

}  // namespace tilegraph::kernels
