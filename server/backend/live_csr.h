#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "server/backend/changes.h"
#include "server/backend/persistent_map.h"

namespace tilegraph::backend {

// A host matrix and the changes made to it since, kept row by row beside it. Copies are cheap and
// share all that they do not change.
class LiveCsr {
 public:
  // Holds a value of any matrix exactly.
  using Weight = std::complex<double>;

  // A matrix whose rows are empty but for those listed, which ascend.
  struct Part {
    std::vector<int32_t> rows;
    kernels::Csr matrix;
  };
  // What turns the base's product into this matrix's.
  struct Patch {
    Part appended;   // the new entries of rows that lost none; as tall as the base
    Part rewritten;  // the other changed rows and the new ones, whole
  };

  LiveCsr(std::shared_ptr<const kernels::Csr> base, EdgeOrder edge_order);

  void Apply(const Changes& changes);

  const kernels::Csr& base() const { return *base_->csr; }
  int32_t rows() const { return rows_; }
  int32_t cols() const { return cols_; }
  int64_t entries() const { return entries_; }
  std::optional<kernels::DType> value_type() const { return value_type_; }
  bool changed() const { return !changed_rows_.empty() || pending().nodes > 0; }
  Pending pending() const;

  int32_t RowLength(int32_t row) const;
  bool Has(Entry entry) const;
  Degree DegreeOf(int32_t node, bool weighted) const;
  void AppendRow(int32_t row, std::vector<int32_t>* columns, std::vector<float>* weights) const;

  // Unless products are `additive`, every changed row is rewritten.
  Patch MakePatch(bool additive) const;
  kernels::Csr Fold() const;
  EdgeOrder UsersEdgeOrder() const;

 private:
  struct RowSums {
    int32_t length = 0;
    int32_t loop_count = 0;
    double weight = 0;
    double loop_weight = 0;
    double last_loop = 0;

    void Add(bool loop, double value);
  };
  struct ColumnSums {
    int32_t count = 0;
    double weight = 0;
  };
  struct Added {
    int32_t col = 0;
    uint32_t arrival = 0;  // its place among the user's edges, counting those that are gone
    Weight weight;
  };
  struct RowChange {
    std::vector<int32_t> removed;  // the base's columns that are gone, ascending
    std::vector<Added> added;      // by column, then by arrival
    RowSums sums;
  };
  // Columns change in blocks, which spares the map a level.
  static constexpr int kBlock = 16;
  using ColumnBlock = std::array<ColumnSums, kBlock>;

  struct Base {
    std::shared_ptr<const kernels::Csr> csr;
    EdgeOrder edge_order;
    // By node, if the matrix is square: the second if it is binary, the last two if it is not.
    std::vector<int32_t> column_counts, loop_counts;
    std::vector<double> column_weights;
    std::vector<RowSums> row_sums;
  };

  static Base Summarize(std::shared_ptr<const kernels::Csr> csr, EdgeOrder edge_order);

  std::span<const int32_t> BaseRow(int32_t row) const;
  RowSums BaseSumsOfRow(int32_t row) const;
  ColumnSums BaseSumsOfColumn(int32_t col) const;
  RowChange& EditRow(int32_t row);
  ColumnSums& EditColumn(int32_t col);
  bool IsRewritten(int32_t row, const RowChange& change) const;
  int64_t PatchEntries(int32_t row, const RowChange& change) const;
  void Remove(int32_t row, std::span<const Entry> entries, std::vector<int32_t>& spoiled_columns);
  void SumAgain(std::vector<int32_t> columns);
  void Add(int32_t row, std::span<const Added> entries);

  // Calls visit(column, weight, arrival) in the order of the columns.
  template <typename Visit>
  void VisitRow(int32_t row, const Visit& visit) const;
  template <typename Length, typename Fill>
  kernels::Csr Build(int32_t height, std::span<const int32_t> rows, const Length& length,
                     const Fill& fill) const;
  kernels::Csr WholeRows(std::span<const int32_t> rows) const;

  std::shared_ptr<const Base> base_;
  PersistentMap<RowChange> changed_rows_;
  PersistentMap<ColumnBlock> changed_columns_;
  std::optional<kernels::DType> value_type_;
  int32_t rows_ = 0;
  int32_t cols_ = 0;
  int64_t entries_ = 0;
  uint32_t arrivals_ = 0;
  int64_t patch_entries_ = 0;
};

}  // namespace tilegraph::backend
