#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "server/backend/changes.h"
#include "server/backend/degree_sums.h"
#include "server/backend/lazy.h"
#include "server/backend/persistent_map.h"

namespace tilegraph::backend {

// A host matrix and the changes made to it since, kept row by row beside it. Copies are cheap and
// share all that they do not change.
class LiveCsr {
 public:
  // Holds a value of any matrix exactly.
  using Weight = std::complex<double>;

  // What turns the base's product into this matrix's. Both lists of rows ascend.
  struct Patch {
    std::vector<int32_t> amended_rows;
    kernels::Csr edits;  // of those rows, as kernels::AmendArgs takes them
    std::vector<int32_t> rewritten_rows;
    kernels::Csr rewritten;  // has those rows whole, and no others
  };

  LiveCsr(std::shared_ptr<const kernels::Csr> base, EdgeOrder edge_order);

  // Takes the pass over the base that Apply and DegreeOf would on their first call.
  void SumDegrees() const { BaseSums(); }

  void Apply(const Changes& changes);

  const kernels::Csr& base() const { return *base_->csr; }
  int32_t rows() const { return rows_; }
  int32_t cols() const { return cols_; }
  int64_t entries() const { return entries_; }
  std::optional<kernels::DType> value_type() const { return value_type_; }
  bool complex() const { return value_type_ && kernels::IsComplex(*value_type_); }
  bool changed() const { return !changed_rows_.empty() || pending().nodes > 0; }
  Pending pending() const;
  // The entries that the changed rows have in the base.
  int64_t touched_entries() const { return touched_entries_; }

  int32_t RowLength(int32_t row) const;
  bool Has(Entry entry) const;
  Degree DegreeOf(int32_t node, bool weighted) const;
  void AppendRow(int32_t row, std::vector<int32_t>* columns, std::vector<float>* weights) const;

  // Unless it may `amend` rows, it rewrites every changed one.
  Patch MakePatch(bool amend) const;
  kernels::Csr Fold() const;
  EdgeOrder UsersEdgeOrder() const;

 private:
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
    Lazy<DegreeSums> sums;
  };

  std::span<const int32_t> BaseRow(int32_t row) const;
  const DegreeSums& BaseSums() const;
  RowChange& EditRow(int32_t row);
  ColumnSums& EditColumn(int32_t col);
  int32_t LostEntries(int32_t row, const RowChange& change) const;
  bool IsRewritten(int32_t row, const RowChange& change) const;
  int64_t PatchEntries(int32_t row, const RowChange& change) const;
  void Remove(int32_t row, std::span<const Entry> entries, std::vector<int32_t>& spoiled_columns);
  void SumAgain(std::vector<int32_t> columns);
  void Add(int32_t row, std::span<const Added> entries);

  // Calls visit(column, weight, arrival) in the order of the columns.
  template <typename Visit>
  void VisitRow(int32_t row, const Visit& visit) const;
  template <typename Rows, typename Length, typename Fill>
  kernels::Csr Build(int32_t height, const Rows& rows, const Length& length,
                     const Fill& fill) const;
  template <typename Rows>
  kernels::Csr WholeRows(const Rows& rows) const;
  kernels::Csr Edits(std::span<const int32_t> rows) const;

  std::shared_ptr<const Base> base_;
  PersistentMap<RowChange> changed_rows_;
  PersistentMap<ColumnBlock> changed_columns_;
  std::optional<kernels::DType> value_type_;
  int32_t rows_ = 0;
  int32_t cols_ = 0;
  int64_t entries_ = 0;
  uint32_t arrivals_ = 0;
  int64_t touched_entries_ = 0;
  int64_t patch_entries_ = 0;
};

}  // namespace tilegraph::backend
