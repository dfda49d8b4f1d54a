#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/if_weighted.h"
#include "server/backend/changes.h"
#include "server/backend/degree_sums.h"
#include "server/backend/lazy.h"
#include "server/backend/persistent_map.h"
#include "server/backend/row_changes.h"
#include "server/backend/sparse_block.h"

namespace tilegraph::backend {

inline Weight WeightAt(const kernels::Values& values, int64_t position) {
  Weight weight = 1;
  kernels::IfWeighted(values, [&](const auto& held) { weight = held[position]; });
  return weight;
}

// A host matrix, its base, and the changes made to it since, kept row by row beside it. Copies are
// cheap and share all that they do not change. folding.h turns one into plain matrices.
class LiveCsr {
 public:
  LiveCsr(std::shared_ptr<const kernels::Csr> base, EdgeOrder edge_order);

  // Takes the pass over the base that Apply and DegreeOf would on their first call.
  void SumDegrees() const { BaseSums(); }

  void Apply(const Changes& changes);

  int32_t rows() const { return rows_; }
  int32_t cols() const { return cols_; }
  int64_t entries() const { return entries_; }
  std::optional<kernels::DType> value_type() const { return value_type_; }
  bool complex() const { return value_type_ && kernels::IsComplex(*value_type_); }

  int32_t RowLength(int32_t row) const;
  bool Has(Entry entry) const;
  Degree DegreeOf(int32_t node, bool weighted) const;
  void AppendRow(int32_t row, std::vector<int32_t>* columns, std::vector<float>* weights) const;
  // Calls visit(column, weight, arrival) in the order of the columns. See AddedEntry.
  template <typename Visit>
  void VisitRow(int32_t row, const Visit& visit) const {
    VisitRow(row, changed_rows_.Find(row).value_or(RowChange()), visit);
  }

  const kernels::Csr& base() const { return *base_->csr; }
  const EdgeOrder& base_edge_order() const { return base_->edge_order; }
  // Calls visit(weight) for each of the base's entries at this place.
  template <typename Visit>
  void VisitBaseEntries(Entry entry, const Visit& visit) const {
    for (const int32_t& col : std::ranges::equal_range(BaseRow(entry.row), entry.col)) {
      visit(WeightAt(base().values, &col - base().columns.data()));
    }
  }

  bool changed() const { return !changed_rows_.empty() || pending().nodes > 0; }
  Pending pending() const;
  const RowChanges& changed_rows() const { return changed_rows_; }
  // The entries that it has ever had.
  int64_t arrivals() const { return arrivals_; }
  // The entries that the changed rows have in the base.
  int64_t touched_entries() const { return touched_entries_; }
  // Whether a product computes the row again whole, instead of amending the base's result.
  bool IsRewritten(int32_t row, const RowChange& change) const;

 private:
  using ColumnBlock = SparseBlock<ColumnSums, 8>;

  struct Base {
    std::shared_ptr<const kernels::Csr> csr;
    EdgeOrder edge_order;
    Lazy<DegreeSums> sums;
  };

  std::span<const int32_t> BaseRow(int32_t row) const {
    return row < base().rows ? base().Row(row) : std::span<const int32_t>();
  }
  const DegreeSums& BaseSums() const;
  template <typename Visit>
  void VisitRow(int32_t row, const RowChange& change, const Visit& visit) const;

  template <typename Edit>
  void EditRows(std::span<const Entry> entries, const Edit& edit);
  ColumnSums& EditColumn(int32_t col);
  void Remove(std::span<const Entry> entries);
  void SumAgain(std::vector<int32_t> columns);
  void Add(std::span<const Entry> entries, const kernels::Values& weights);

  std::shared_ptr<const Base> base_;
  RowChanges changed_rows_;
  PersistentMap<ColumnBlock> changed_columns_;
  std::optional<kernels::DType> value_type_;
  int32_t rows_ = 0;
  int32_t cols_ = 0;
  int64_t entries_ = 0;
  uint32_t arrivals_ = 0;
  int64_t touched_entries_ = 0;
  int64_t patch_entries_ = 0;
};

template <typename Visit>
void LiveCsr::VisitRow(int32_t row, const RowChange& change, const Visit& visit) const {
  auto gone = change.removed.begin();
  auto next = change.added.begin();
  for (const int32_t& col : BaseRow(row)) {
    for (; next != change.added.end() && next->col < col; ++next) {
      visit(next->col, next->weight, next->arrival);
    }
    while (gone != change.removed.end() && *gone < col) ++gone;
    if (gone != change.removed.end() && *gone == col) continue;
    const int64_t i = &col - base().columns.data();
    visit(col, WeightAt(base().values, i), base_->edge_order ? (*base_->edge_order)[i] : i);
  }
  for (; next != change.added.end(); ++next) visit(next->col, next->weight, next->arrival);
}

}  // namespace tilegraph::backend
