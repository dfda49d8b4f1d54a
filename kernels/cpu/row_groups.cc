#include "kernels/cpu/row_groups.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

namespace tilegraph::kernels::cpu {
namespace {

// In entries, of which a row counts as kRowCost.
constexpr int64_t kBatchCost = 2048;
constexpr int64_t kLargestBatchCost = 8192;  // for a batch that ends in a short group
constexpr int64_t kRowCost = 3;
constexpr size_t kParallelBatches = 16;

// Fewer columns than this do not repay a run of their own.
constexpr size_t kLeastShared = 6;

std::vector<Batch> CutIntoBatches(const Csr& matrix, std::span<const int32_t> rows) {
  std::vector<Batch> batches;
  for (auto begin = rows.begin(), end = begin; begin != rows.end(); begin = end) {
    for (int64_t cost = 0; end != rows.end(); ++end) {
      if (cost >= ((end - begin) % kGroupRows == 0 ? kBatchCost : kLargestBatchCost)) break;
      cost += kRowCost + std::ssize(matrix.Row(*end));
    }
    batches.push_back({.rows = {begin, end}});
  }
  return batches;
}

void AddRuns(std::span<const int32_t> columns, unsigned rows, int32_t first_value, Batch& batch) {
  batch.columns.insert(batch.columns.end(), columns.begin(), columns.end());
  for (int32_t done = 0; done < std::ssize(columns); done += kRunEntries) {
    const uint16_t entries = std::min<size_t>(columns.size() - done, kRunEntries);
    batch.runs.push_back({first_value + done, entries, static_cast<uint8_t>(rows)});
  }
}

// Sorts a group's columns by the rows that have them. One thread uses one of these.
class Sharer {
 public:
  explicit Sharer(const Csr& matrix) : matrix_(matrix), rows_of_(matrix.cols) {}

  void AddGroup(std::span<const int32_t> group, Batch& batch) {
    for (unsigned bit = 1; const int32_t row : group) {
      for (const int32_t column : matrix_.Row(row)) {
        if ((rows_of_[column] & bit) != 0) Put(bit, column);  // a repeated edge
        rows_of_[column] |= bit;
      }
      bit *= 2;
    }
    for (const int32_t row : group) {
      for (const int32_t column : matrix_.Row(row)) {
        if (rows_of_[column] != 0) Put(std::exchange(rows_of_[column], 0), column);
      }
    }
    // Downwards, so that a set of rows comes before its halves.
    for (int word = std::ssize(present_) - 1; word >= 0; --word) {
      while (present_[word] != 0) {
        const int bit = std::bit_width(present_[word]) - 1;
        present_[word] ^= uint64_t{1} << bit;
        AddOrHalve(64 * word + bit, batch);
      }
    }
  }

 private:
  void Put(unsigned rows, int32_t column) {
    columns_of_[rows].push_back(column);
    present_[rows / 64] |= uint64_t{1} << rows % 64;
  }

  void AddOrHalve(unsigned rows, Batch& batch) {
    std::vector<int32_t>& columns = columns_of_[rows];
    if (columns.size() >= kLeastShared || std::has_single_bit(rows)) {
      AddRuns(columns, rows, 0, batch);
    } else {
      // At the middle of the smallest aligned two, four or eight rows that hold them all.
      const unsigned first = std::countr_zero(rows), last = std::bit_width(rows) - 1;
      const unsigned lower = rows & ((1U << (last & -std::bit_floor(first ^ last))) - 1);
      for (const int32_t column : columns) {
        Put(lower, column);
        Put(rows ^ lower, column);
      }
    }
    columns.clear();
  }

  const Csr& matrix_;
  std::vector<uint8_t> rows_of_;  // by column; zero between groups
  std::array<std::vector<int32_t>, 1 << kGroupRows> columns_of_;
  std::array<uint64_t, (1 << kGroupRows) / 64> present_ = {};  // which of those hold a column
};

template <typename T>
int64_t Trim(std::vector<T>& values) {
  values.shrink_to_fit();
  return values.size() * sizeof(T);
}

}  // namespace

RowGroups GroupRows(const Csr& matrix, std::span<const int32_t> rows, bool share) {
  std::vector<Batch> batches = CutIntoBatches(matrix, rows);
  int64_t bytes = 0;
#pragma omp parallel if (batches.size() >= kParallelBatches) reduction(+ : bytes)
  {
    std::optional<Sharer> sharer;
    if (share && matrix.binary()) sharer.emplace(matrix);
#pragma omp for schedule(dynamic, 4)
    for (Batch& batch : batches) {
      for (std::span<const int32_t> left = batch.rows; !left.empty();) {
        const auto group = left.first(std::min<size_t>(left.size(), kGroupRows));
        left = left.subspan(group.size());
        if (sharer) sharer->AddGroup(group, batch);
        for (size_t i = 0; !sharer && i < group.size(); ++i) {
          AddRuns(matrix.Row(group[i]), 1U << i, matrix.offsets[group[i]], batch);
        }
        batch.group_ends.push_back(std::ssize(batch.runs));
      }
      if (!batch.columns.empty()) {
        batch.columns.insert(batch.columns.end(), kLookahead, batch.columns.back());
      }
      bytes += Trim(batch.rows) + Trim(batch.group_ends) + Trim(batch.runs) + Trim(batch.columns);
    }
  }
  return {std::move(batches), bytes};
}

}  // namespace tilegraph::kernels::cpu
