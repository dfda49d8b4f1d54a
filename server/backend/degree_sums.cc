#include "server/backend/degree_sums.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "kernels/format/weight_of.h"

namespace tilegraph::backend {
namespace {

// Below this many entries, waking the other threads costs more than it saves.
constexpr int64_t kParallelEntries = 1 << 18;

// The sum of term(entry) in each column. Every part of the entries has sums of its own, which is
// faster than atomics; the parts depend on the matrix alone, so the rounding does too.
template <typename Sum, typename Term>
std::vector<Sum> SumColumns(const kernels::Csr& matrix, const Term& term) {
  const int64_t entries = matrix.entries();
  const int64_t least_part = kParallelEntries + int64_t{sizeof(Sum)} / 4 * matrix.cols;
  const int64_t parts = std::clamp<int64_t>(entries / least_part, 1, 16);
  std::vector<std::vector<Sum>> sums(parts, std::vector<Sum>(matrix.cols));
#pragma omp parallel for if (parts > 1)
  for (int64_t part = 0; part < parts; ++part) {
    Sum* own = sums[part].data();
    const int64_t end = entries * (part + 1) / parts;
    for (int64_t i = entries * part / parts; i < end; ++i) own[matrix.columns[i]] += term(i);
  }
  for (const std::vector<Sum>& more : std::span(sums).subspan(1)) {
    std::ranges::transform(sums[0], more, sums[0].begin(), std::plus());
  }
  return std::move(sums[0]);
}

}  // namespace

void RowSums::Add(bool loop, double value) {
  ++length;
  weight += value;
  if (!loop) return;
  ++loop_count;
  loop_weight += value;
  last_loop = value;
}

void RowSums::Remove(bool loop, double value) {
  --length;
  weight -= value;
  if (loop) *this = {.length = length, .weight = weight};
}

DegreeSums::DegreeSums(const kernels::Csr& matrix) : matrix_(&matrix) {
  const kernels::CsrView view = matrix.view();
  if (matrix.rows != matrix.cols || kernels::IsComplex(view.value_type)) return;
  const auto weight = [&](int64_t i) { return kernels::WeightOf<double>(view, i); };
  column_counts_ = SumColumns<int32_t>(matrix, [](int64_t) { return 1; });
  if (matrix.binary()) {
    loop_counts_.resize(matrix.rows);
  } else {
    column_weights_ = SumColumns<double>(matrix, weight);
    row_sums_.resize(matrix.rows);
  }
#pragma omp parallel for if (matrix.entries() > kParallelEntries) schedule(dynamic, 1024)
  for (int32_t row = 0; row < matrix.rows; ++row) {
    if (matrix.binary()) {
      loop_counts_[row] = std::ranges::count(matrix.Row(row), row);
      continue;
    }
    for (int32_t i = matrix.offsets[row]; i < matrix.offsets[row + 1]; ++i) {
      row_sums_[row].Add(matrix.columns[i] == row, weight(i));
    }
  }
}

RowSums DegreeSums::OfRow(int32_t row) const {
  if (row >= matrix_->rows) return {};
  if (!row_sums_.empty()) return row_sums_[row];
  const auto length = static_cast<int32_t>(matrix_->Row(row).size());
  const int32_t loops = loop_counts_.empty() ? 0 : loop_counts_[row];
  return {length, loops, 1.0 * length, 1.0 * loops, loops > 0 ? 1.0 : 0.0};
}

ColumnSums DegreeSums::OfColumn(int32_t col) const {
  if (col >= std::ssize(column_counts_)) return {};
  const int32_t count = column_counts_[col];
  return {count, column_weights_.empty() ? count : column_weights_[col]};
}

}  // namespace tilegraph::backend
