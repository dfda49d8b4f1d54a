#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/spgemm_args.h"

// The host's part in A·B: dividing its rows into blocks, and choosing the entries to keep.
namespace tilegraph::kernels {

// How many terms each row of A·B has.
std::vector<int64_t> CountTerms(const Csr& a, const Csr& b);

// Blocks that are quick to compute and, unless `lengths` is empty, have at most `most_entries`
// entries. A row that is over either bound is a block of its own.
std::vector<RowBlock> CutIntoBlocks(std::span<const int64_t> terms,
                                    std::span<const int32_t> lengths = {},
                                    int64_t most_entries = 0);

// Entries that are exactly zero are never kept, as in SciPy.
struct Selection {
  bool drop_diagonal = false;
  // If not 0, only this many of a row's largest entries: complex ones by magnitude, NaN above all
  // numbers, and equal ones by the lower column.
  int32_t top_k = 0;
};

// Appends rows to `matrix`, which has values and a type for them, leaving out what is not selected.
// `offsets` has one more element than there are rows. `columns` and `values` are overwritten.
void AppendSelected(std::span<const int32_t> offsets, int32_t* columns, void* values,
                    const Selection& selection, Csr& matrix);

}  // namespace tilegraph::kernels
