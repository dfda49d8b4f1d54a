#include "server/backend/live_csr.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <utility>

namespace tilegraph::backend {
namespace {

constexpr size_t kLargeBatch = 1 << 12;
// One worker amends a row, so it must not have many more changes than the others.
constexpr int64_t kMostAmendments = 128;

// Taking a weight from a sum leaves its rounding behind, so the sum is made anew once the weight is
// this many times what is left. For a row that costs its length, and for a column the whole matrix.
constexpr double kRowCancellation = 1e-3;
constexpr double kColumnCancellation = 1e8;

bool IsSafeToSubtract(double weight, double left, double cancellation) {
  return std::isfinite(weight) && !(std::abs(weight) > cancellation * std::abs(left));
}

}  // namespace

LiveCsr::LiveCsr(std::shared_ptr<const kernels::Csr> base, EdgeOrder edge_order)
    : base_(std::make_shared<const Base>(std::move(base), std::move(edge_order))),
      value_type_(kernels::TypeOf(base_->csr->values)),
      rows_(base_->csr->rows),
      cols_(base_->csr->cols),
      entries_(base_->csr->entries()),
      arrivals_(entries_) {}

const DegreeSums& LiveCsr::BaseSums() const {
  return base_->sums.Get([&] { return DegreeSums(base()); });
}

bool LiveCsr::IsRewritten(int32_t row, const RowChange& change) const {
  return row >= base().rows || change.edits() > kMostAmendments;
}

// Calls edit(row, positions, change) as RowChanges::Edit would, and keeps the totals.
template <typename Edit>
void LiveCsr::EditRows(std::span<const Entry> entries, const Edit& edit) {
  changed_rows_.Edit(entries, [&](int32_t row, const std::optional<RowChange>& before,
                                  std::span<const uint32_t> positions) {
    RowChange change = before ? *before : RowChange{.sums = BaseSums().OfRow(row)};
    if (!before) touched_entries_ += change.sums.length;
    const auto count = [&](int64_t sign) {
      entries_ += sign * change.sums.length;
      patch_entries_ += sign * (IsRewritten(row, change) ? change.sums.length : change.edits());
    };
    count(-1);
    edit(row, positions, change);
    count(+1);
    return change;
  });
}

ColumnSums& LiveCsr::EditColumn(int32_t col) {
  ColumnBlock& block = changed_columns_.Edit(col / kBlockSlots);
  ColumnSums* sums = block.Find(col % kBlockSlots);
  return sums != nullptr ? *sums : block.Insert(col % kBlockSlots, BaseSums().OfColumn(col));
}

void LiveCsr::Remove(std::span<const Entry> entries) {
  std::vector<int32_t> columns, removed, spoiled_columns;
  std::vector<AddedEntry> added;
  EditRows(entries, [&](int32_t row, std::span<const uint32_t> positions, RowChange& change) {
    columns.clear();
    for (const uint32_t i : positions) columns.push_back(entries[i].col);
    columns.erase(std::ranges::unique(columns).begin(), columns.end());

    double taken = 0;
    const auto subtract = [&](int32_t col, double weight) {
      taken += std::abs(weight);
      change.sums.Remove(col == row, weight);
      ColumnSums& sums = EditColumn(col);
      sums.weight = --sums.count == 0 ? 0 : sums.weight - weight;
      if (sums.count > 0 && !IsSafeToSubtract(weight, sums.weight, kColumnCancellation)) {
        spoiled_columns.push_back(col);
      }
    };
    added.clear();
    for (const AddedEntry& entry : change.added) {
      if (std::ranges::binary_search(columns, entry.col)) {
        subtract(entry.col, entry.weight.real());
      } else {
        added.push_back(entry);
      }
    }
    // Leaves the columns that the base loses now.
    std::erase_if(columns, [&](int32_t col) {
      if (std::ranges::binary_search(change.removed, col)) return true;
      const int32_t lost_before = change.lost;
      VisitBaseEntries({row, col}, [&](Weight weight) {
        subtract(col, weight.real());
        ++change.lost;
      });
      return change.lost == lost_before;
    });
    removed.clear();
    std::ranges::merge(change.removed, columns, std::back_inserter(removed));
    change.removed = removed;
    change.added = added;

    if (!value_type_ || IsSafeToSubtract(taken, change.sums.weight, kRowCancellation)) return;
    change.sums = {};
    VisitRow(row, change, [&](int32_t col, Weight weight, uint32_t /*arrival*/) {
      change.sums.Add(col == row, weight.real());
    });
  });
  if (!spoiled_columns.empty()) SumAgain(std::move(spoiled_columns));
}

// Takes a pass over the whole matrix, as only rows are indexed.
void LiveCsr::SumAgain(std::vector<int32_t> columns) {
  std::ranges::sort(columns);
  for (const int32_t col : columns) EditColumn(col).weight = 0;
  for (int32_t row = 0; row < rows_; ++row) {
    VisitRow(row, [&](int32_t col, Weight weight, uint32_t /*arrival*/) {
      if (std::ranges::binary_search(columns, col)) EditColumn(col).weight += weight.real();
    });
  }
}

void LiveCsr::Add(std::span<const Entry> entries, const kernels::Values& weights) {
  if (!value_type_) value_type_ = kernels::TypeOf(weights);
  // Rows and columns are kept apart, and both wait mostly for memory.
  const auto launch = entries.size() > kLargeBatch ? std::launch::async : std::launch::deferred;
  std::future<void> columns = std::async(launch, [&] {
    for (size_t i = 0; i < entries.size(); ++i) {
      ColumnSums& sums = EditColumn(entries[i].col);
      ++sums.count;
      sums.weight += WeightAt(weights, i).real();
    }
  });
  std::vector<AddedEntry> added;
  EditRows(entries, [&](int32_t row, std::span<const uint32_t> positions, RowChange& change) {
    added.clear();
    auto earlier = change.added.begin();
    for (const uint32_t i : positions) {
      const AddedEntry entry{entries[i].col, arrivals_ + i, WeightAt(weights, i)};
      const auto later =
          std::ranges::upper_bound(earlier, change.added.end(), entry.col, {}, &AddedEntry::col);
      added.insert(added.end(), std::exchange(earlier, later), later);
      added.push_back(entry);
      change.sums.Add(entry.col == row, entry.weight.real());
    }
    added.insert(added.end(), earlier, change.added.end());
    change.added = added;
  });
  columns.get();
  arrivals_ += entries.size();
}

void LiveCsr::Apply(const Changes& changes) {
  rows_ += changes.added_rows;
  cols_ += changes.added_cols;
  if (!changes.removed.empty()) Remove(changes.removed);
  if (!changes.added.empty()) Add(changes.added, changes.weights);
}

Pending LiveCsr::pending() const {
  const int64_t added = arrivals_ - base().entries(), removed = arrivals_ - entries_;
  return {.edges = added + removed,
          .patch_entries = patch_entries_,
          .nodes = std::max(rows_ - base().rows, cols_ - base().cols)};
}

int32_t LiveCsr::RowLength(int32_t row) const {
  const std::optional<RowChange> change = changed_rows_.Find(row);
  return change ? change->sums.length : static_cast<int32_t>(BaseRow(row).size());
}

bool LiveCsr::Has(Entry entry) const {
  if (const std::optional<RowChange> change = changed_rows_.Find(entry.row)) {
    if (std::ranges::binary_search(change->added, entry.col, {}, &AddedEntry::col)) return true;
    if (std::ranges::binary_search(change->removed, entry.col)) return false;
  }
  return std::ranges::binary_search(BaseRow(entry.row), entry.col);
}

Degree LiveCsr::DegreeOf(int32_t node, bool weighted) const {
  const std::optional<RowChange> change = changed_rows_.Find(node);
  const RowSums row = change ? change->sums : BaseSums().OfRow(node);
  const ColumnBlock* block = changed_columns_.Find(node / kBlockSlots);
  const ColumnSums* changed = block != nullptr ? block->Find(node % kBlockSlots) : nullptr;
  const ColumnSums column = changed != nullptr ? *changed : BaseSums().OfColumn(node);
  const bool has_loop = row.loop_count > 0;
  if (weighted) return {row.weight, column.weight, row.loop_weight, row.last_loop, has_loop};
  return {1.0 * row.length, 1.0 * column.count, 1.0 * row.loop_count, 1.0 * has_loop, has_loop};
}

void LiveCsr::AppendRow(int32_t row, std::vector<int32_t>* columns,
                        std::vector<float>* weights) const {
  if (weights == nullptr && !changed_rows_.Find(row)) {
    const std::span<const int32_t> whole = BaseRow(row);
    columns->insert(columns->end(), whole.begin(), whole.end());
    return;
  }
  VisitRow(row, [&](int32_t col, Weight weight, uint32_t /*arrival*/) {
    columns->push_back(col);
    if (weights != nullptr) weights->push_back(static_cast<float>(weight.real()));
  });
}

}  // namespace tilegraph::backend
