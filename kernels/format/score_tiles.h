#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Four rows of a matrix, and up to eight of the columns that any of them has. A row of y that is
// fetched for a column thus serves all four. A repeated entry takes a second column, and spare
// places repeat the last row or column.
struct alignas(8) ScoreTile {
  static constexpr int kRows = 4;
  static constexpr int kColumns = 8;

  int32_t columns[kColumns];
  int32_t rows[kRows];
  int32_t first_entries[kRows];  // the position in the matrix of each row's first entry here
  uint32_t cells;                // bit r · kColumns + c: the matrix has (rows[r], columns[c])

  // The position in the matrix of a cell's entry, or -1 if it has none.
  constexpr int32_t EntryOf(int r, int c) const {
    const uint32_t row = cells >> r * kColumns;
    const int32_t entry = first_entries[r] + std::popcount(row & ((1U << c) - 1));
    return (row >> c & 1) != 0 ? entry : -1;
  }
};

// Tiles that hold each entry once. `row_order` lists every row, those that share columns together.
std::vector<ScoreTile> CutIntoScoreTiles(const Csr& matrix, std::span<const int32_t> row_order);

}  // namespace tilegraph::kernels
