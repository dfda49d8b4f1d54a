#include "formats/numbering.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "common/large_vector.h"
#include "common/parallel.h"
#include "common/status.h"
#include "formats/arrays/matrix.h"

namespace tilegraph::formats {
namespace {

using Integers = std::vector<int64_t>;

// Ids are dealt to shards by their hash, so that each core fills maps of its own, which its cache
// can hold.
constexpr int64_t kMostShards = 256;
constexpr int64_t kShardIds = 1 << 15;
constexpr int64_t kBlockIds = 1 << 18;

// A run of one column's ids.
template <typename Id>
struct Block {
  std::span<const Id> ids;
  std::span<int32_t> rows;
  // Shard s has the ids at positions[starts[s]] to positions[starts[s + 1] - 1], and notes beside
  // each its number within the shard.
  std::vector<int32_t> starts, positions, numbers;

  void Deal(int shard_count) {
    starts.resize(shard_count + 1);
    std::vector<uint8_t> shards(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      shards[i] = absl::HashOf(ids[i], 1) & (shard_count - 1);  // not the hash that the maps use
      ++starts[shards[i] + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    positions.resize(ids.size());
    numbers.resize(ids.size());
    auto next = starts;
    for (int32_t i = 0; i < std::ssize(ids); ++i) positions[next[shards[i]]++] = i;
  }
};

// The shard's distinct ids with their numbers, sorted. Keys are copies, which hold short text in
// the map itself rather than far away in the file.
template <typename Key, typename Id>
std::vector<std::pair<Key, int32_t>> NumberShard(int shard, std::vector<Block<Id>>& blocks) {
  absl::flat_hash_map<Key, int32_t> numbers;
  std::vector<Id> ids;
  for (Block<Id>& block : blocks) {
    // In a loop of their own, the cache misses overlap.
    const int32_t start = block.starts[shard];
    ids.resize(block.starts[shard + 1] - start);
    for (size_t i = 0; i < ids.size(); ++i) {
      ids[i] = block.ids[block.positions[start + i]];
      if constexpr (std::is_same_v<Id, std::string_view>) __builtin_prefetch(ids[i].data());
    }
    for (size_t i = 0; i < ids.size(); ++i) {
      block.numbers[start + i] = numbers.try_emplace(ids[i], numbers.size()).first->second;
    }
  }
  std::vector<std::pair<Key, int32_t>> sorted(numbers.begin(), numbers.end());
  std::ranges::sort(sorted);
  return sorted;
}

template <typename Id, typename Key>
absl::StatusOr<Numbering> Rank(std::span<const IdColumn> columns) {
  Numbering numbering;
  std::vector<Block<Id>> blocks;
  uint64_t total = 0;
  for (const IdColumn& column : columns) {
    const std::span ids = std::get<std::vector<Id>>(column);
    const std::span rows = numbering.rows.emplace_back(LargeVector<int32_t>(ids.size()));
    total += ids.size();
    for (size_t first = 0; first < ids.size(); first += kBlockIds) {
      const size_t count = std::min<size_t>(kBlockIds, ids.size() - first);
      blocks.push_back({ids.subspan(first, count), rows.subspan(first, count)});
    }
  }
  const int shard_count = std::min<int64_t>(std::bit_ceil(total / kShardIds), kMostShards);
  ParallelFor(std::ssize(blocks), [&](int64_t block) { blocks[block].Deal(shard_count); });
  std::vector<std::vector<std::pair<Key, int32_t>>> shards(shard_count);
  ParallelFor(shard_count, [&](int64_t shard) { shards[shard] = NumberShard<Key>(shard, blocks); });

  std::vector<int64_t> firsts(shard_count + 1);
  for (int s = 0; s < shard_count; ++s) firsts[s + 1] = firsts[s] + std::ssize(shards[s]);
  TG_RETURN_IF_ERROR(CheckExtent(firsts.back(), "nodes"));
  auto sorted = LargeVector<std::pair<Key, int32_t>>(firsts.back());
  ParallelFor(shard_count, [&](int64_t s) {
    auto next = sorted.begin() + firsts[s];
    for (auto& [id, number] : shards[s]) *next++ = {std::move(id), firsts[s] + number};
  });
  for (int merged = 2; merged <= shard_count; merged *= 2) {
    const auto at = [&](int64_t shard) { return sorted.begin() + firsts[shard]; };
    ParallelFor(shard_count, merged, [&](int64_t begin, int64_t end) {
      std::inplace_merge(at(begin), at(std::midpoint(begin, end)), at(end));
    });
  }

  std::vector<Key> names;
  names.reserve(sorted.size());
  std::vector<int32_t> rank(sorted.size());
  for (auto& [id, number] : sorted) {
    rank[number] = numbering.count++;
    names.push_back(std::move(id));
  }
  ParallelFor(std::ssize(blocks), [&](int64_t index) {
    const Block<Id>& block = blocks[index];
    for (int s = 0; s < shard_count; ++s) {
      for (int32_t i = block.starts[s]; i < block.starts[s + 1]; ++i) {
        block.rows[block.positions[i]] = rank[firsts[s] + block.numbers[i]];
      }
    }
  });
  numbering.names = std::move(names);
  return numbering;
}

}  // namespace

absl::StatusOr<Numbering> NumberByRank(std::vector<IdColumn> columns) {
  if (std::ranges::none_of(columns, IsText)) return Rank<int64_t, int64_t>(columns);
  TextStore store;
  MakeText(columns, store);
  return Rank<std::string_view, std::string>(columns);
}

std::optional<IdRange> RangeOf(std::span<const IdColumn> columns) {
  if (std::ranges::any_of(columns, IsText)) return std::nullopt;
  IdRange range{INT64_MAX, INT64_MIN};
  for (const IdColumn& column : columns) {
    for (const int64_t id : std::get<Integers>(column)) {
      range = {std::min(range.lowest, id), std::max(range.highest, id)};
    }
  }
  return range.lowest <= range.highest ? range : IdRange{};
}

bool SuitRowNumbers(std::span<const IdColumn> columns) {
  const std::optional<IdRange> range = RangeOf(columns);
  if (!range || range->lowest < 0 || range->highest >= kMaxExtent) return false;
  int64_t ids = 0;
  for (const IdColumn& column : columns) ids += std::ssize(std::get<Integers>(column));
  int64_t wanted = (range->highest + 2) / 2;
  if (ids < wanted) return false;

  std::vector<bool> seen(range->highest + 1);
  for (const IdColumn& column : columns) {
    for (const int64_t id : std::get<Integers>(column)) {
      if (seen[id]) continue;
      seen[id] = true;
      if (--wanted == 0) return true;
    }
  }
  return wanted == 0;
}

Numbering NumberByValue(std::vector<IdColumn> columns, int64_t first, int32_t count) {
  Numbering numbering{.count = count};
  numbering.rows.resize(columns.size());
  ParallelFor(std::ssize(columns), [&](int64_t column) {
    const Integers ids = std::get<Integers>(std::move(columns[column]));
    numbering.rows[column] = LargeVector<int32_t>(ids.size());
    std::ranges::transform(ids, numbering.rows[column].begin(),
                           [first](int64_t id) { return static_cast<int32_t>(id - first); });
  });
  if (first != 0) numbering.names = ConsecutiveIds(first, count);
  return numbering;
}

}  // namespace tilegraph::formats
