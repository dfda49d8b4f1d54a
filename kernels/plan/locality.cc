#include "kernels/plan/locality.h"

#include <algorithm>
#include <numeric>

#include "common/large_vector.h"
#include "kernels/format/bisection.h"
#include "kernels/format/clustering.h"
#include "kernels/format/for_each_row.h"
#include "kernels/format/partition.h"
#include "kernels/format/tiles.h"

namespace tilegraph::kernels {
namespace {

constexpr int64_t kMinEntriesToReorder = 1 << 15;  // below this, a product is one launch's latency
constexpr int64_t kEntriesInL2 = 1 << 19;          // roughly, whose rows of X the L2 cache holds
constexpr int64_t kColumnsInL2 = 1 << 17;
constexpr double kMemoryCostOverL2 = 2.5;
constexpr double kScatteredShare = 0.35;  // of the entries, which fetch a row from memory again
constexpr size_t kSampleRows = 1 << 14;

// The time of a product, in fetches from L2. The two kinds of traffic overlap, but not perfectly.
double Cost(const Csr& matrix, double from_l2, double from_memory) {
  const double memory = kMemoryCostOverL2 * (from_memory + matrix.rows);
  return std::max(from_l2, memory) + 0.3 * std::min(from_l2, memory);
}

double EachOnce(const Csr& matrix) { return std::min(matrix.cols, matrix.entries()); }

// An order, and the fetches from memory and the time that it leads to.
struct Candidate {
  std::vector<int32_t> order;
  double from_memory, cost;
};

Candidate Measure(const Csr& matrix, std::vector<int32_t> order) {
  const double from_l2 = TotalColumns(MeasureGroups(matrix, order, Tiles::kWindowRows));
  const double from_memory =
      matrix.cols <= kColumnsInL2
          ? EachOnce(matrix)
          : TotalColumns(MeasureGroups(matrix, order, kMaxExtent, kEntriesInL2));
  return {std::move(order), from_memory, Cost(matrix, from_l2, from_memory)};
}

}  // namespace

std::vector<RowGroup> MeasureGroups(const Csr& matrix, std::span<const int32_t> order,
                                    int64_t max_rows, int64_t max_entries) {
  std::vector<RowGroup> groups;
  for (size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    int64_t entries = 0;
    while (end < order.size() && end - begin < max_rows && entries < max_entries) {
      entries += std::ssize(matrix.Row(order[end++]));
    }
    groups.push_back({order.subspan(begin, end - begin), entries});
  }
#pragma omp parallel if (matrix.entries() > kMinEntriesToReorder)
  {
    std::vector<uint64_t> seen(matrix.cols / 64 + 1);
#pragma omp for schedule(dynamic)
    for (RowGroup& group : groups) {
      int64_t columns = 0;
      ForEachRow(matrix, group.rows, [&](int32_t row) {
        int32_t previous = -1;
        for (const int32_t column : matrix.Row(row)) {
          const uint64_t bit = uint64_t{1} << (column & 63);
          columns += static_cast<int>((seen[column >> 6] & bit) == 0) | (column == previous);
          seen[column >> 6] |= bit;
          previous = column;
        }
      });
      group.columns = columns;
      if (group.entries > std::ssize(seen) / 8) {  // then it is quicker to clear all
        std::ranges::fill(seen, 0);
        continue;
      }
      for (const int32_t row : group.rows) {
        for (const int32_t column : matrix.Row(row)) seen[column >> 6] = 0;
      }
    }
  }
  return groups;
}

int64_t TotalColumns(std::span<const RowGroup> groups) {
  return std::transform_reduce(groups.begin(), groups.end(), int64_t{0}, std::plus(),
                               [](const RowGroup& group) { return group.columns; });
}

std::vector<int32_t> ExtendOrder(std::span<const int32_t> start, int32_t rows) {
  std::vector<int32_t> order = LargeVector<int32_t>(rows);
  std::iota(std::ranges::copy(start, order.begin()).out, order.end(), std::ssize(start));
  return order;
}

void OrderForTiles(const Csr& matrix, std::span<int32_t> rows) {
  const std::span middle = rows.subspan(rows.size() / 2 / kSampleRows * kSampleRows);
  const std::span sample = middle.first(std::min(middle.size(), kSampleRows));
  const auto columns = [&](std::span<const int32_t> order) {
    return TotalColumns(MeasureGroups(matrix, order, Tiles::kWindowRows));
  };
  std::vector<int32_t> refined(sample.begin(), sample.end());
  RefineOrder(matrix, refined);
  if (columns(refined) > 0.96 * columns(sample)) return;
  RefineOrder(matrix, {rows.begin(), sample.begin()});
  std::ranges::copy(refined, sample.begin());
  RefineOrder(matrix, {sample.end(), rows.end()});
}

std::vector<int32_t> ChooseRowOrder(const Csr& matrix) {
  // Clustering works on rows and columns together, and that graph must be within the limits too.
  const bool fits = matrix.rows == matrix.cols ||
                    std::max({matrix.rows, matrix.cols, matrix.entries()}) <= kMaxExtent / 2;
  if (matrix.entries() < kMinEntriesToReorder || !fits) return {};
  const double own = Measure(matrix, ExtendOrder({}, matrix.rows)).cost;
  if (Cost(matrix, EachOnce(matrix), EachOnce(matrix)) > 0.85 * own) return {};
  Candidate best = Measure(matrix, ClusterRows(matrix));
  if (best.from_memory - EachOnce(matrix) > kScatteredShare * matrix.entries()) {
    Candidate parted = Measure(matrix, PartitionRows(matrix, best.order, kEntriesInL2));
    if (parted.cost < best.cost) best = std::move(parted);
  }
  if (best.cost > 0.97 * own) return {};
  return std::move(best.order);
}

}  // namespace tilegraph::kernels
