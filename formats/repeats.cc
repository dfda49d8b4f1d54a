#include "formats/repeats.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/hash/hash.h"
#include "common/parallel.h"
#include "common/status.h"

namespace tilegraph::formats {
namespace {

constexpr int64_t kTaskEntries = 1 << 19;
constexpr int64_t kBucketEntries = 1 << 14;  // so that a bucket's hash table stays in the cache
constexpr int64_t kMaxBuckets = 1 << 12;

struct Entry {
  int32_t row, column, index;
};

uint64_t Hash(int32_t row, int32_t column) {
  return absl::HashOf(uint64_t{static_cast<uint32_t>(row)} << 32 | static_cast<uint32_t>(column));
}

bool StrictlyAscending(std::span<const int32_t> major, std::span<const int32_t> minor) {
  for (size_t i = 1; i < major.size(); ++i) {
    if (std::pair(major[i - 1], minor[i - 1]) >= std::pair(major[i], minor[i])) return false;
  }
  return true;
}

std::vector<Repeat> RepeatsWithin(std::span<const Entry> bucket) {
  std::vector<Repeat> repeats;
  std::vector<int32_t> slots(std::bit_ceil(3 * bucket.size()), -1);
  for (int32_t i = 0; i < std::ssize(bucket); ++i) {
    const Entry& entry = bucket[i];
    for (uint64_t probe = Hash(entry.row, entry.column) / kMaxBuckets;; ++probe) {
      int32_t& slot = slots[probe & (slots.size() - 1)];
      if (slot < 0) slot = i;
      const Entry& first = bucket[slot];
      if (first.row != entry.row || first.column != entry.column) continue;
      if (slot != i) repeats.push_back({entry.index, first.index});
      break;
    }
  }
  return repeats;
}

}  // namespace

std::vector<Repeat> FindRepeats(std::span<const int32_t> rows, std::span<const int32_t> columns) {
  if (StrictlyAscending(rows, columns) || StrictlyAscending(columns, rows)) return {};

  // A stable partition by hash: each task counts its entries, and then moves them.
  const int64_t count = std::ssize(rows);
  const int64_t tasks = (count + kTaskEntries - 1) / kTaskEntries;
  const int64_t buckets =
      std::min<int64_t>(std::bit_ceil<uint64_t>(count / kBucketEntries), kMaxBuckets);
  std::vector<int32_t> cursors(tasks * buckets);
  const auto for_each_entry = [&](auto visit) {
    ParallelFor(count, kTaskEntries, [&](int64_t begin, int64_t end) {
      const int64_t task = begin / kTaskEntries;
      for (int32_t i = begin; i < end; ++i) {
        visit(i, cursors[task * buckets + (Hash(rows[i], columns[i]) & (buckets - 1))]);
      }
    });
  };
  for_each_entry([](int32_t, int32_t& size) { ++size; });
  std::vector<int32_t> starts = {0};
  for (int32_t bucket = 0, next = 0; bucket < buckets; ++bucket) {
    for (int64_t task = 0; task < tasks; ++task) {
      const int32_t size = std::exchange(cursors[task * buckets + bucket], next);
      next += size;
    }
    starts.push_back(next);
  }
  char* storage = nullptr;
  const Bytes owner = Bytes::Allocate(count * sizeof(Entry), storage);
  auto* entries = reinterpret_cast<Entry*>(storage);
  for_each_entry([&](int32_t i, int32_t& cursor) { entries[cursor++] = {rows[i], columns[i], i}; });

  std::vector<std::vector<Repeat>> found(buckets);
  ParallelFor(buckets, [&](int64_t bucket) {
    found[bucket] = RepeatsWithin({entries + starts[bucket], entries + starts[bucket + 1]});
  });
  std::vector<Repeat> repeats;
  for (const auto& part : found) repeats.insert(repeats.end(), part.begin(), part.end());
  return repeats;
}

std::vector<int32_t> LackingReverses(std::span<const int32_t> rows,
                                     std::span<const int32_t> columns) {
  const int32_t count = std::ssize(rows);
  std::vector<int32_t> lower(count), higher(count), pair_of(count);
  for (int32_t i = 0; i < count; ++i)
    std::tie(lower[i], higher[i]) = std::minmax(rows[i], columns[i]);
  std::iota(pair_of.begin(), pair_of.end(), 0);
  for (const Repeat& repeat : FindRepeats(lower, higher)) pair_of[repeat.entry] = repeat.first;

  // 1 or -1 by the entry's way between its pair of nodes, and 0 for a loop.
  const auto direction = [&](int32_t i) { return (rows[i] > lower[i]) - (columns[i] > lower[i]); };
  std::vector<int32_t> surplus(count), lacking;
  for (int32_t i = 0; i < count; ++i) surplus[pair_of[i]] += direction(i);
  for (int32_t i = count - 1; i >= 0; --i) {
    if (surplus[pair_of[i]] * direction(i) <= 0) continue;
    surplus[pair_of[i]] -= direction(i);
    lacking.push_back(i);
  }
  std::ranges::reverse(lacking);
  return lacking;
}

absl::Status AddReverses(Matrix& matrix, std::vector<int32_t> entries) {
  std::vector<int32_t>& rows = matrix.row_indices;
  std::vector<int32_t>& columns = matrix.columns;
  std::erase_if(entries, [&](int32_t entry) { return rows[entry] == columns[entry]; });
  const int64_t total = matrix.entries() + std::ssize(entries);
  TG_RETURN_IF_ERROR(CheckExtent(total, "entries"));
  if (matrix.values) {
    const Array reverses = TakeRows(*matrix.values, entries);
    char* out = nullptr;
    Array joined{reverses.dtype, {total}, Bytes::Allocate(total * SizeOf(reverses.dtype), out)};
    std::ranges::copy(reverses.data.view(), std::ranges::copy(matrix.values->data.view(), out).out);
    matrix.values = std::move(joined);
  }
  rows.reserve(total);
  columns.reserve(total);
  for (const int32_t entry : entries) {
    rows.push_back(columns[entry]);
    columns.push_back(rows[entry]);
  }
  return absl::OkStatus();
}

absl::Status AddMissingReverses(Matrix& matrix) {
  matrix = ToCoordinates(std::move(matrix));
  return AddReverses(matrix, LackingReverses(matrix.row_indices, matrix.columns));
}

}  // namespace tilegraph::formats
