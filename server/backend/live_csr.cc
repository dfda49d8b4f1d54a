#include "server/backend/live_csr.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <numeric>
#include <ranges>
#include <type_traits>
#include <utility>

namespace tilegraph::backend {
namespace {

using kernels::Csr;
using kernels::DType;
using Weight = LiveCsr::Weight;

// Below this many entries, waking the other threads costs more than it saves.
constexpr int64_t kParallelEntries = 1 << 18;
constexpr int64_t kParallelRows = 1 << 14;
constexpr size_t kLargeBatch = 1 << 12;
// One worker amends a row, so it must not have many more changes than the others.
constexpr int64_t kMostAmendments = 128;

Weight WeightAt(const kernels::Values& values, int64_t position) {
  return std::visit(
      [&]<typename Held>(const Held& held) -> Weight {
        if constexpr (std::is_same_v<Held, std::monostate>) {
          return 1;
        } else {
          return held[position];
        }
      },
      values);
}

void SetWeight(kernels::Values& values, int64_t position, Weight weight) {
  std::visit(
      [&]<typename Held>(Held& held) {
        if constexpr (!std::is_same_v<Held, std::monostate>) {
          using Value = Held::value_type;
          if constexpr (std::is_floating_point_v<Value>) {
            held[position] = static_cast<Value>(weight.real());
          } else {
            held[position] = static_cast<Value>(weight);
          }
        }
      },
      values);
}

kernels::Values MakeValues(std::optional<DType> type, size_t size) {
  if (type == DType::kFloat32) return std::vector<float>(size);
  if (type == DType::kFloat64) return std::vector<double>(size);
  if (type == DType::kComplex64) return std::vector<std::complex<float>>(size);
  if (type == DType::kComplex128) return std::vector<std::complex<double>>(size);
  return {};
}

// False for a weight that is not finite, or whose rounding would show in what is left.
bool IsSafeToSubtract(double weight, double left) {
  return std::isfinite(weight) && !(std::abs(weight) > 1e8 * std::max(std::abs(left), 1.0));
}

// Calls `function` with each run of equal rows.
template <typename Function>
void ForEachRun(std::span<const Entry> sorted, const Function& function) {
  for (size_t begin = 0, end = 0; begin < sorted.size(); begin = end) {
    while (end < sorted.size() && sorted[end].row == sorted[begin].row) ++end;
    function(sorted[begin].row, begin, end - begin);
  }
}

}  // namespace

LiveCsr::LiveCsr(std::shared_ptr<const Csr> base, EdgeOrder edge_order)
    : base_(std::make_shared<const Base>(std::move(base), std::move(edge_order))),
      value_type_(kernels::TypeOf(base_->csr->values)),
      rows_(base_->csr->rows),
      cols_(base_->csr->cols),
      entries_(base_->csr->entries()),
      arrivals_(entries_) {}

std::span<const int32_t> LiveCsr::BaseRow(int32_t row) const {
  return row < base().rows ? base().Row(row) : std::span<const int32_t>();
}

const DegreeSums& LiveCsr::BaseSums() const {
  return base_->sums.Get([&] { return DegreeSums(base()); });
}

LiveCsr::RowChange& LiveCsr::EditRow(int32_t row) {
  const int64_t before = changed_rows_.size();
  RowChange& change = changed_rows_.Edit(row);
  if (changed_rows_.size() > before) {
    change.sums = BaseSums().OfRow(row);
    touched_entries_ += change.sums.length;
  }
  return change;
}

ColumnSums& LiveCsr::EditColumn(int32_t col) {
  const int64_t before = changed_columns_.size();
  ColumnBlock& block = changed_columns_.Edit(col / kBlock);
  if (changed_columns_.size() > before) {
    for (int i = 0; i < kBlock; ++i) block[i] = BaseSums().OfColumn(col / kBlock * kBlock + i);
  }
  return block[col % kBlock];
}

// Of those that it has in the base.
int32_t LiveCsr::LostEntries(int32_t row, const RowChange& change) const {
  return std::ssize(BaseRow(row)) + std::ssize(change.added) - change.sums.length;
}

bool LiveCsr::IsRewritten(int32_t row, const RowChange& change) const {
  return row >= base().rows ||
         LostEntries(row, change) + std::ssize(change.added) > kMostAmendments;
}

int64_t LiveCsr::PatchEntries(int32_t row, const RowChange& change) const {
  return IsRewritten(row, change) ? change.sums.length
                                  : LostEntries(row, change) + std::ssize(change.added);
}

template <typename Visit>
void LiveCsr::VisitRow(int32_t row, const Visit& visit) const {
  std::span<const int32_t> removed;
  std::span<const Added> added;
  if (const RowChange* change = changed_rows_.Find(row)) {
    removed = change->removed;
    added = change->added;
  }
  auto gone = removed.begin();
  auto next = added.begin();
  for (const int32_t& col : BaseRow(row)) {
    for (; next != added.end() && next->col < col; ++next) {
      visit(next->col, next->weight, next->arrival);
    }
    while (gone != removed.end() && *gone < col) ++gone;
    if (gone != removed.end() && *gone == col) continue;
    const int64_t i = &col - base().columns.data();
    visit(col, WeightAt(base().values, i), base_->edge_order ? (*base_->edge_order)[i] : i);
  }
  for (; next != added.end(); ++next) visit(next->col, next->weight, next->arrival);
}

void LiveCsr::Remove(int32_t row, std::span<const Entry> entries,
                     std::vector<int32_t>& spoiled_columns) {
  RowChange& change = EditRow(row);
  patch_entries_ -= PatchEntries(row, change);
  const auto subtract = [&](int32_t col, Weight weight) {
    ColumnSums& sums = EditColumn(col);
    sums.weight = --sums.count == 0 ? 0 : sums.weight - weight.real();
    if (sums.count > 0 && !IsSafeToSubtract(weight.real(), sums.weight))
      spoiled_columns.push_back(col);
    --change.sums.length;
    --entries_;
    if (col == row) change.sums = {.length = change.sums.length};
  };
  std::erase_if(change.added, [&](const Added& added) {
    const bool goes = std::ranges::binary_search(entries, added.col, {}, &Entry::col);
    if (goes) subtract(added.col, added.weight);
    return goes;
  });
  const auto earlier = std::ssize(change.removed);
  for (const Entry& entry : entries) {
    const auto repeats = std::ranges::equal_range(BaseRow(row), entry.col);
    if (repeats.empty() ||
        std::binary_search(change.removed.begin(), change.removed.begin() + earlier, entry.col)) {
      continue;
    }
    change.removed.push_back(entry.col);
    for (const int32_t& col : repeats) {
      subtract(col, WeightAt(base().values, &col - base().columns.data()));
    }
  }
  std::ranges::inplace_merge(change.removed, change.removed.begin() + earlier);

  change.sums.weight = change.sums.length;
  if (value_type_) {  // summed anew, as taking a large weight away would leave its rounding behind
    RowSums sums;
    VisitRow(row,
             [&](int32_t col, Weight weight, uint32_t) { sums.Add(col == row, weight.real()); });
    change.sums = sums;
  }
  patch_entries_ += PatchEntries(row, change);
}

// Takes a pass over the whole matrix, as only rows are indexed.
void LiveCsr::SumAgain(std::vector<int32_t> columns) {
  std::ranges::sort(columns);
  for (const int32_t col : columns) EditColumn(col).weight = 0;
  for (int32_t row = 0; row < rows_; ++row) {
    VisitRow(row, [&](int32_t col, Weight weight, uint32_t) {
      if (std::ranges::binary_search(columns, col)) EditColumn(col).weight += weight.real();
    });
  }
}

void LiveCsr::Add(int32_t row, std::span<const Added> entries) {
  RowChange& change = EditRow(row);
  patch_entries_ -= PatchEntries(row, change);
  for (const Added& entry : entries) change.sums.Add(entry.col == row, entry.weight.real());
  const auto middle = change.added.insert(change.added.end(), entries.begin(), entries.end());
  std::ranges::inplace_merge(change.added, middle, {}, &Added::col);
  patch_entries_ += PatchEntries(row, change);
}

void LiveCsr::Apply(const Changes& changes) {
  rows_ += changes.added_rows;
  cols_ += changes.added_cols;

  std::vector<Entry> sorted = changes.removed;
  std::ranges::sort(sorted);
  sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
  std::vector<int32_t> spoiled_columns;
  ForEachRun(sorted, [&](int32_t row, size_t begin, size_t count) {
    Remove(row, std::span(sorted).subspan(begin, count), spoiled_columns);
  });
  if (!spoiled_columns.empty()) SumAgain(std::move(spoiled_columns));

  if (changes.added.empty()) return;
  if (!value_type_) value_type_ = kernels::TypeOf(changes.weights);
  // Rows and columns are kept apart, and both wait mostly for memory.
  const auto launch =
      changes.added.size() > kLargeBatch ? std::launch::async : std::launch::deferred;
  std::future<void> columns = std::async(launch, [&] {
    for (size_t i = 0; i < changes.added.size(); ++i) {
      ColumnSums& sums = EditColumn(changes.added[i].col);
      ++sums.count;
      sums.weight += WeightAt(changes.weights, i).real();
    }
  });
  std::vector<std::pair<Entry, uint32_t>> order;
  order.reserve(changes.added.size());
  for (const Entry& entry : changes.added) order.emplace_back(entry, order.size());
  std::ranges::sort(order);
  sorted.clear();
  std::vector<Added> added;
  added.reserve(order.size());
  for (const auto& [entry, i] : order) {
    sorted.push_back(entry);
    added.push_back({entry.col, arrivals_ + i, WeightAt(changes.weights, i)});
  }
  ForEachRun(sorted, [&](int32_t row, size_t begin, size_t count) {
    Add(row, std::span(added).subspan(begin, count));
  });
  columns.get();
  arrivals_ += added.size();
  entries_ += std::ssize(added);
}

Pending LiveCsr::pending() const {
  const int64_t added = arrivals_ - base().entries(), removed = arrivals_ - entries_;
  return {.edges = added + removed,
          .patch_entries = patch_entries_,
          .nodes = std::max(rows_ - base().rows, cols_ - base().cols)};
}

int32_t LiveCsr::RowLength(int32_t row) const {
  const RowChange* change = changed_rows_.Find(row);
  return change != nullptr ? change->sums.length : static_cast<int32_t>(BaseRow(row).size());
}

bool LiveCsr::Has(Entry entry) const {
  if (const RowChange* change = changed_rows_.Find(entry.row)) {
    if (std::ranges::binary_search(change->added, entry.col, {}, &Added::col)) return true;
    if (std::ranges::binary_search(change->removed, entry.col)) return false;
  }
  return std::ranges::binary_search(BaseRow(entry.row), entry.col);
}

Degree LiveCsr::DegreeOf(int32_t node, bool weighted) const {
  const RowChange* change = changed_rows_.Find(node);
  const RowSums row = change != nullptr ? change->sums : BaseSums().OfRow(node);
  const ColumnBlock* block = changed_columns_.Find(node / kBlock);
  const ColumnSums column = block != nullptr ? (*block)[node % kBlock] : BaseSums().OfColumn(node);
  const bool has_loop = row.loop_count > 0;
  if (weighted) return {row.weight, column.weight, row.loop_weight, row.last_loop, has_loop};
  return {1.0 * row.length, 1.0 * column.count, 1.0 * row.loop_count, 1.0 * has_loop, has_loop};
}

void LiveCsr::AppendRow(int32_t row, std::vector<int32_t>* columns,
                        std::vector<float>* weights) const {
  if (weights == nullptr && changed_rows_.Find(row) == nullptr) {
    const std::span<const int32_t> whole = BaseRow(row);
    columns->insert(columns->end(), whole.begin(), whole.end());
    return;
  }
  VisitRow(row, [&](int32_t col, Weight weight, uint32_t) {
    columns->push_back(col);
    if (weights != nullptr) weights->push_back(static_cast<float>(weight.real()));
  });
}

// fill(row, put) calls put(column, weight) length(row) times.
template <typename Rows, typename Length, typename Fill>
Csr LiveCsr::Build(int32_t height, const Rows& rows, const Length& length, const Fill& fill) const {
  const int64_t count = std::ssize(rows);
  Csr matrix{.rows = height, .cols = cols_, .offsets = std::vector<int32_t>(height + 1)};
#pragma omp parallel for if (count > kParallelRows)
  for (int64_t i = 0; i < count; ++i) matrix.offsets[rows[i] + 1] = length(rows[i]);
  std::partial_sum(matrix.offsets.begin(), matrix.offsets.end(), matrix.offsets.begin());
  matrix.columns.resize(matrix.entries());
  matrix.values = MakeValues(value_type_, matrix.entries());
#pragma omp parallel for if (count > kParallelRows || matrix.entries() > kParallelEntries) \
    schedule(dynamic, 1024)
  for (int64_t i = 0; i < count; ++i) {
    int32_t position = matrix.offsets[rows[i]];
    fill(rows[i], [&](int32_t col, Weight weight) {
      SetWeight(matrix.values, position, weight);
      matrix.columns[position++] = col;
    });
  }
  return matrix;
}

template <typename Rows>
Csr LiveCsr::WholeRows(const Rows& rows) const {
  return Build(
      rows_, rows, [&](int32_t row) { return RowLength(row); },
      [&](int32_t row, const auto& put) {
        VisitRow(row, [&](int32_t col, Weight weight, uint32_t) { put(col, weight); });
      });
}

Csr LiveCsr::Edits(std::span<const int32_t> rows) const {
  const auto length = [&](int32_t half) -> int32_t {
    const RowChange& change = *changed_rows_.Find(rows[half / 2]);
    return half % 2 == 0 ? LostEntries(rows[half / 2], change) : std::ssize(change.added);
  };
  const auto fill = [&](int32_t half, const auto& put) {
    const int32_t row = rows[half / 2];
    const RowChange& change = *changed_rows_.Find(row);
    if (half % 2 == 1) {
      for (const Added& entry : change.added) put(entry.col, entry.weight);
    } else if (base().binary() && LostEntries(row, change) == std::ssize(change.removed)) {
      for (const int32_t col : change.removed) put(col, 1);  // spares the searches
    } else {
      for (const int32_t gone : change.removed) {
        for (const int32_t& col : std::ranges::equal_range(BaseRow(row), gone)) {
          put(col, WeightAt(base().values, &col - base().columns.data()));
        }
      }
    }
  };
  const auto height = static_cast<int32_t>(2 * rows.size());
  return Build(height, std::views::iota(0, height), length, fill);
}

Csr LiveCsr::Fold() const { return WholeRows(std::views::iota(0, rows_)); }

LiveCsr::Patch LiveCsr::MakePatch(bool amend) const {
  Patch patch;
  changed_rows_.ForEach([&](int32_t row, const RowChange& change) {
    if (row >= base().rows || (change.added.empty() && change.removed.empty())) return;
    (amend && !IsRewritten(row, change) ? patch.amended_rows : patch.rewritten_rows).push_back(row);
  });
  for (int32_t row = base().rows; row < rows_; ++row) patch.rewritten_rows.push_back(row);
  patch.edits = Edits(patch.amended_rows);
  if (!patch.rewritten_rows.empty()) patch.rewritten = WholeRows(patch.rewritten_rows);
  return patch;
}

EdgeOrder LiveCsr::UsersEdgeOrder() const {
  if (changed_rows_.empty()) return base_->edge_order;
  std::vector<int32_t> order;
  order.reserve(entries_);
  for (int32_t row = 0; row < rows_; ++row) {
    VisitRow(row, [&](int32_t, Weight, uint32_t arrival) { order.push_back(arrival); });
  }
  if (entries_ < arrivals_) {  // close the gaps that removed edges left
    std::vector<int32_t> ranks(arrivals_);
    for (const uint32_t arrival : order) ranks[arrival] = 1;
    std::exclusive_scan(ranks.begin(), ranks.end(), ranks.begin(), 0);
    for (int32_t& position : order) position = ranks[static_cast<uint32_t>(position)];
  }
  if (std::ranges::is_sorted(order)) return nullptr;
  return std::make_shared<const std::vector<int32_t>>(std::move(order));
}

}  // namespace tilegraph::backend
