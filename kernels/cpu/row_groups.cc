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

bool HasOneRunARow(std::span<const Run> runs) {
  unsigned seen = 0;
  return std::ranges::all_of(runs, [&](Run run) {
    return std::has_single_bit(run.rows) && (std::exchange(seen, seen | run.rows) & run.rows) == 0;
  });
}

// Adds the group's runs, unless its rows are better off alone.
bool AddGroup(const Csr& matrix, std::span<const int32_t> group, std::optional<Sharer>& sharer,
              Batch& batch) {
  if (sharer) {
    const size_t runs = batch.runs.size(), columns = batch.columns.size();
    sharer->AddGroup(group, batch);
    if (!HasOneRunARow(std::span(batch.runs).subspan(runs))) return true;
    batch.runs.resize(runs);
    batch.columns.resize(columns);
    return false;
  }
  const auto is_long = [&](int32_t row) { return matrix.Row(row).size() > kRunEntries; };
  if (std::ranges::none_of(group, is_long)) return false;
  for (size_t i = 0; i < group.size(); ++i) {
    AddRuns(matrix.Row(group[i]), 1U << i, matrix.offsets[group[i]], batch);
  }
  return true;
}

// Completes a batch that has only its rows.
void Fill(const Csr& matrix, bool lasting, std::optional<Sharer>& sharer, Batch& batch) {
  const std::vector<int32_t> rows = std::exchange(batch.rows, {});
  std::vector<int32_t> lone;
  for (std::span left = rows; !left.empty();) {
    const auto group = left.first(std::min<size_t>(left.size(), kGroupRows));
    left = left.subspan(group.size());
    const bool added = AddGroup(matrix, group, sharer, batch);
    if (added) batch.group_ends.push_back(std::ssize(batch.runs));
    std::vector<int32_t>& kind = added ? batch.rows : lone;
    kind.insert(kind.end(), group.begin(), group.end());
  }
  // The processor foresees the end of a row that is as long as the last.
  if (lasting) std::ranges::stable_sort(lone, {}, [&](int32_t i) { return matrix.Row(i).size(); });
  batch.rows.insert(batch.rows.end(), lone.begin(), lone.end());
  for (const int32_t row : lone) {
    const std::span columns = matrix.Row(row);
    batch.columns.insert(batch.columns.end(), columns.begin(), columns.end());
    batch.runs.push_back({matrix.offsets[row], static_cast<uint16_t>(columns.size())});
  }
  if (!batch.columns.empty()) {
    batch.columns.insert(batch.columns.end(), kLookahead, batch.columns.back());
  }
}

template <typename T>
int64_t Trim(std::vector<T>& values) {
  values.shrink_to_fit();
  return values.size() * sizeof(T);
}

}  // namespace

RowGroups GroupRows(const Csr& matrix, std::span<const int32_t> rows, bool lasting) {
  std::vector<Batch> batches = CutIntoBatches(matrix, rows);
  int64_t bytes = 0;
#pragma omp parallel if (batches.size() >= kParallelBatches) reduction(+ : bytes)
  {
    std::optional<Sharer> sharer;
    if (lasting && matrix.binary()) sharer.emplace(matrix);
#pragma omp for schedule(dynamic, 4)
    for (Batch& batch : batches) {
      Fill(matrix, lasting, sharer, batch);
      bytes += Trim(batch.rows) + Trim(batch.group_ends) + Trim(batch.runs) + Trim(batch.columns);
    }
  }
  return {std::move(batches), bytes};
}

}  // namespace tilegraph::kernels::cpu
