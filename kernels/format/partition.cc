// One greedy pass: each row joins the part that already has most of its columns.
#include "kernels/format/partition.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>

#include "common/large_vector.h"

namespace tilegraph::kernels {
namespace {

using PartSet = uint64_t;
constexpr int kMostParts = 64;
// The rows of a batch choose without seeing each other, so the threads' timing does not matter.
constexpr size_t kBatchRows = 8192;
// A fuller part has more of any row's columns, and is held back by about as much.
constexpr float kPenalty = 0.5;

int BestPart(std::span<const int32_t> columns, std::span<const PartSet> parts_of_column,
             std::span<const float> excess, int first) {
  std::array<int32_t, kMostParts> shared{};
  for (const int32_t column : columns) __builtin_prefetch(&parts_of_column[column]);
  for (const int32_t column : columns) {
    for (PartSet set = parts_of_column[column]; set != 0; set &= set - 1) {
      ++shared[std::countr_zero(set)];
    }
  }
  const int parts = std::ssize(excess);
  int best = first;
  float best_score = -INFINITY;
  for (int turn = 0, part = first; turn < parts; ++turn, part = part + 1 < parts ? part + 1 : 0) {
    // The turn spreads ties over the parts.
    const float score =
        shared[part] - kPenalty * columns.size() * excess[part] - 1.F * turn / parts;
    if (score > best_score) best = part, best_score = score;
  }
  return best;
}

void AppendParts(const Csr& matrix, std::span<const int32_t> rows, int parts,
                 std::vector<int32_t>& order) {
  auto parts_of_column = LargeVector<PartSet>(matrix.cols);
  std::vector<std::vector<int32_t>> members(parts);
  std::vector<int64_t> entries(parts);
  std::vector<float> excess(parts);  // over the mean, as a share of it
  std::vector<uint8_t> chosen(kBatchRows);
  for (size_t begin = 0; begin < rows.size(); begin += kBatchRows) {
    const std::span batch = rows.subspan(begin, std::min(kBatchRows, rows.size() - begin));
#pragma omp parallel
    {
#pragma omp for schedule(dynamic, 128)
      for (size_t i = 0; i < batch.size(); ++i) {
        chosen[i] = BestPart(matrix.Row(batch[i]), parts_of_column, excess, i % parts);
      }
#pragma omp for schedule(dynamic, 128) nowait
      for (size_t i = 0; i < batch.size(); ++i) {
        const PartSet part = PartSet{1} << chosen[i];
        for (const int32_t column : matrix.Row(batch[i])) {
          const std::atomic_ref set(parts_of_column[column]);
          if ((set.load(std::memory_order_relaxed) & part) == 0) set |= part;
        }
      }
    }
    for (size_t i = 0; i < batch.size(); ++i) {
      members[chosen[i]].push_back(batch[i]);
      entries[chosen[i]] += std::ssize(matrix.Row(batch[i]));
    }
    const double mean = (std::reduce(entries.begin(), entries.end()) + 1.0) / parts;
    std::ranges::transform(entries, excess.begin(), [&](int64_t own) { return own / mean - 1; });
  }
  for (const auto& part : members) order.insert(order.end(), part.begin(), part.end());
}

}  // namespace

std::vector<int32_t> PartitionRows(const Csr& matrix, std::span<const int32_t> order,
                                   int64_t part_entries) {
  std::vector<int32_t> parted;
  ReserveLarge(parted, order.size());
  while (!order.empty()) {
    size_t rows = 0;
    int64_t entries = 0;
    while (rows < order.size() && entries < kMostParts * part_entries) {
      entries += std::ssize(matrix.Row(order[rows++]));
    }
    const int parts = std::clamp<int64_t>(entries / part_entries, 1, kMostParts);
    AppendParts(matrix, order.first(rows), parts, parted);
    order = order.subspan(rows);
  }
  return parted;
}

}  // namespace tilegraph::kernels
