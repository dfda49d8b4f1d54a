#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/split_row.h"

namespace tilegraph::kernels {

// Rows of a matrix as instructions for the gather kernel. A warp runs four strands side by side,
// each with a running sum, and a step is one word for each strand:
//
//   column >= 0     add that row of X to the sum
//   StoreWord(d)    write the sum to row d of Y, or to partial d - rows, and clear it
//   kJoin           first add the sum to strand 0's, whose word is a store
//   kSkip           nothing
//
// Four short rows of like length run as a quad, one to a strand, and a long row takes all four.
// Stores come only at the end of a group of four steps, and a batch is two groups. The kernel thus
// follows no row pointers, and has a whole batch of loads in flight however short the rows are.
struct GatherProgram {
  static constexpr int kStrands = 4;
  static constexpr int kGroupSteps = 4;
  static constexpr int kBatchSteps = 2 * kGroupSteps;
  static constexpr int kBatchWords = kStrands * kBatchSteps;

  static constexpr int32_t kSkip = -1;
  static constexpr int32_t kJoin = -2;
  static constexpr int32_t StoreWord(int32_t destination) { return -3 - destination; }
  static constexpr int32_t Destination(int32_t word) { return -3 - word; }

  // Within a batch, a strand's words are adjacent.
  static constexpr int64_t PositionOf(int64_t step, int strand) {
    return step / kBatchSteps * kBatchWords + strand * kBatchSteps + step % kBatchSteps;
  }

  std::vector<int32_t> words;
  Values values;  // one per word
  // A bundle is the batches that one warp runs at a time. No sum outlives it. Empty bundles follow
  // a long one, so bundle i starts near step i · bundle_steps, and equal numbers take equal time.
  std::vector<int32_t> bundle_offsets = {0};
};

struct GatherShape {
  int bundle_steps;    // what a bundle holds on average
  int strand_entries;  // longer rows take all strands
  int piece_entries;   // longer rows are split
};

// Compiles `rows`, in that order, and appends those that it splits to `split_rows`.
GatherProgram BuildGatherProgram(const Csr& matrix, std::span<const int32_t> rows,
                                 GatherShape shape, std::vector<SplitRow>& split_rows);

}  // namespace tilegraph::kernels
