#include "server/backend/folding.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <type_traits>
#include <utility>

namespace tilegraph::backend {
namespace {

using kernels::Csr;
using kernels::DType;

// Below these, waking the other threads costs more than it saves.
constexpr int64_t kParallelEntries = 1 << 18;
constexpr int64_t kParallelRows = 1 << 14;

kernels::Values MakeValues(std::optional<DType> type, size_t size) {
  if (type == DType::kFloat32) return std::vector<float>(size);
  if (type == DType::kFloat64) return std::vector<double>(size);
  if (type == DType::kComplex64) return std::vector<std::complex<float>>(size);
  if (type == DType::kComplex128) return std::vector<std::complex<double>>(size);
  return {};
}

void SetWeight(kernels::Values& values, int64_t position, Weight weight) {
  kernels::IfWeighted(values, [&]<typename Value>(std::vector<Value>& held) {
    if constexpr (std::is_floating_point_v<Value>) {
      held[position] = static_cast<Value>(weight.real());
    } else {
      held[position] = static_cast<Value>(weight);
    }
  });
}

// A matrix of `height` rows with the columns and the type of `live`, in which only `rows` have
// entries. fill(row, put) calls put(column, weight) length(row) times.
template <typename Rows, typename Length, typename Fill>
Csr Build(const LiveCsr& live, int32_t height, const Rows& rows, const Length& length,
          const Fill& fill) {
  const int64_t count = std::ssize(rows);
  Csr matrix{.rows = height, .cols = live.cols(), .offsets = std::vector<int32_t>(height + 1)};
#pragma omp parallel for if (count > kParallelRows)
  for (int64_t i = 0; i < count; ++i) matrix.offsets[rows[i] + 1] = length(rows[i]);
  std::partial_sum(matrix.offsets.begin(), matrix.offsets.end(), matrix.offsets.begin());
  matrix.columns.resize(matrix.entries());
  matrix.values = MakeValues(live.value_type(), matrix.entries());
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
Csr WholeRows(const LiveCsr& live, const Rows& rows) {
  const auto length = [&](int32_t row) { return live.RowLength(row); };
  const auto fill = [&](int32_t row, const auto& put) {
    live.VisitRow(row, [&](int32_t col, Weight weight, uint32_t /*arrival*/) { put(col, weight); });
  };
  return Build(live, live.rows(), rows, length, fill);
}

// Two halves for each of the rows: the entries that it lost, and those that it gained.
Csr Edits(const LiveCsr& live, std::span<const int32_t> rows) {
  const auto change_of = [&](int32_t half) { return *live.changed_rows().Find(rows[half / 2]); };
  const auto length = [&](int32_t half) -> int32_t {
    return half % 2 == 0 ? change_of(half).lost : std::ssize(change_of(half).added);
  };
  const auto fill = [&](int32_t half, const auto& put) {
    const RowChange change = change_of(half);
    if (half % 2 == 1) {
      for (const AddedEntry& entry : change.added) put(entry.col, entry.weight);
    } else if (live.base().binary() && change.lost == std::ssize(change.removed)) {
      for (const int32_t col : change.removed) put(col, 1);  // spares the searches
    } else {
      for (const int32_t col : change.removed) {
        live.VisitBaseEntries({rows[half / 2], col}, [&](Weight weight) { put(col, weight); });
      }
    }
  };
  const auto height = static_cast<int32_t>(2 * rows.size());
  return Build(live, height, std::views::iota(0, height), length, fill);
}

}  // namespace

Csr Fold(const LiveCsr& live) { return WholeRows(live, std::views::iota(0, live.rows())); }

EdgeOrder FoldEdgeOrder(const LiveCsr& live) {
  if (live.changed_rows().empty()) return live.base_edge_order();
  std::vector<int32_t> order;
  order.reserve(live.entries());
  for (int32_t row = 0; row < live.rows(); ++row) {
    live.VisitRow(row, [&](int32_t, Weight, uint32_t arrival) { order.push_back(arrival); });
  }
  if (live.entries() < live.arrivals()) {  // close the gaps that removed edges left
    std::vector<int32_t> ranks(live.arrivals());
    for (const uint32_t arrival : order) ranks[arrival] = 1;
    std::exclusive_scan(ranks.begin(), ranks.end(), ranks.begin(), 0);
    for (int32_t& position : order) position = ranks[static_cast<uint32_t>(position)];
  }
  if (std::ranges::is_sorted(order)) return nullptr;
  return std::make_shared<const std::vector<int32_t>>(std::move(order));
}

HostPatch MakeHostPatch(const LiveCsr& live, bool amend) {
  HostPatch patch;
  const int32_t base_rows = live.base().rows;
  live.changed_rows().ForEach([&](int32_t row, const RowChange& change) {
    if (row >= base_rows || change.edits() == 0) return;
    const bool amended = amend && !live.IsRewritten(row, change);
    (amended ? patch.amended_rows : patch.rewritten_rows).push_back(row);
  });
  for (int32_t row = base_rows; row < live.rows(); ++row) patch.rewritten_rows.push_back(row);
  patch.edits = Edits(live, patch.amended_rows);
  if (!patch.rewritten_rows.empty()) patch.rewritten = WholeRows(live, patch.rewritten_rows);
  return patch;
}

}  // namespace tilegraph::backend
