#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"

// A matrix as the CPU kernel reads it. Rows go in groups of eight, and a group's columns in runs. A
// run lists columns that the same rows of the group have, so its rows of X are loaded and summed
// once, and that sum is added to each of them. In a matrix with values, every run has one row.
// A group with no more than a run for each row falls apart into lone rows, whose sums go straight
// from the registers to the result.
namespace tilegraph::kernels::cpu {

inline constexpr int kGroupRows = 8;
inline constexpr int kRunEntries = 256;  // so that rounding does not grow with the degree
inline constexpr int kLookahead = 16;    // entries between a prefetch and its use

struct Run {
  int32_t first_value = 0;  // its position in the matrix's values, if there are any
  uint16_t entries = 0;
  uint8_t rows = 0;  // a bit for each row of the group
};

// What a thread takes at a time: a few groups, of which only the last may be short, and then the
// lone rows, with one run each.
struct Batch {
  std::vector<int32_t> rows;
  std::vector<int32_t> group_ends;  // in `runs`
  std::vector<Run> runs;
  std::vector<int32_t> columns;  // of all the runs, in order, and kLookahead spare ones
};

struct RowGroups {
  std::vector<Batch> batches;
  int64_t bytes = 0;
};

// Of these rows of the matrix, in this order. Finding shared columns and sorting the lone rows take
// longer than one product, so they are done only if the matrix is `lasting`.
RowGroups GroupRows(const Csr& matrix, std::span<const int32_t> rows, bool lasting);

}  // namespace tilegraph::kernels::cpu
