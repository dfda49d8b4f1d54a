#pragma once

#include <cstdint>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Consecutive rows of A·B. A term is one product A[i,k]·B[k,j]; an entry is the sum of some.
struct RowBlock {
  int32_t first = 0;
  int32_t rows = 0;
  int64_t terms = 0;
  int64_t most_terms = 0;  // of one row; at most kMaxExtent
};

// One pass over a block. Without `offsets` it counts each row's entries; with them it writes the
// entries, by ascending column. Each sum adds its terms in the order of A's entries and then of
// B's, so its bits are the same on every run and every device.
struct SpgemmArgs {
  CsrView a, b;                  // each is binary, or has values of `type`
  DType type = DType::kFloat64;  // or complex128
  RowBlock block;

  int32_t* lengths = nullptr;  // [block.rows]

  const int32_t* offsets = nullptr;  // [block.rows]: where each row starts in the next two
  int32_t* columns = nullptr;
  void* sums = nullptr;  // of `type`, and zero at first
};

}  // namespace tilegraph::kernels
