#pragma once

#include <cstdint>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::backend {

struct RowSums {
  int32_t length = 0;
  int32_t loop_count = 0;
  double weight = 0;
  double loop_weight = 0;
  double last_loop = 0;

  void Add(bool loop, double value);
  // A row's loops all go together.
  void Remove(bool loop, double value);
};

struct ColumnSums {
  int32_t count = 0;
  double weight = 0;
};

// What the entries of each row and column of a matrix add up to. Only models ask, so of one that
// no model can run on, a complex or an oblong one, it knows no more than the rows' lengths.
class DegreeSums {
 public:
  // `matrix` outlives it.
  explicit DegreeSums(const kernels::Csr& matrix);

  // Zeros for one that the matrix does not have.
  RowSums OfRow(int32_t row) const;
  ColumnSums OfColumn(int32_t col) const;

 private:
  const kernels::Csr* matrix_;
  std::vector<int32_t> column_counts_;
  std::vector<int32_t> loop_counts_;  // of a binary matrix; a weighted one has the next two
  std::vector<double> column_weights_;
  std::vector<RowSums> row_sums_;
};

}  // namespace tilegraph::backend
