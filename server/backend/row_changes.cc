#include "server/backend/row_changes.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace tilegraph::backend {
namespace {

template <typename List, typename Item>
void Extend(List& list, std::span<const Item> items) {
  if (items.size() > 1) {
    list.insert(list.end(), items.begin(), items.end());
  } else if (items.size() == 1) {  // as most are, and insert is slow to start
    list.push_back(items.front());
  }
}

// Calls visit(key, run) for each run of positions that have the same key_of(position).
template <typename KeyOf, typename Visit>
void ForEachRun(std::span<uint32_t> positions, const KeyOf& key_of, const Visit& visit) {
  for (size_t begin = 0, end = 0; begin < positions.size(); begin = end) {
    const int32_t key = key_of(positions[begin]);
    while (end < positions.size() && key_of(positions[end]) == key) ++end;
    visit(key, positions.subspan(begin, end - begin));
  }
}

// The entries' positions, by row and then in their own order.
std::vector<uint32_t> PositionsByRow(std::span<const Entry> entries) {
  std::vector<uint64_t> keys(entries.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = uint64_t(entries[i].row) << 32 | i;
  hwy::VQSort(keys.data(), keys.size(), hwy::SortAscending());
  return {keys.begin(), keys.end()};
}

}  // namespace

void RowChanges::Block::Append(int slot, const RowChange& change) {
  const auto size = [](const auto& list) { return static_cast<uint32_t>(list.size()); };
  rows_.Insert(slot, {size(removed_), size(change.removed), size(added_), size(change.added),
                      change.lost, change.sums});
  Extend(removed_, change.removed);
  Extend(added_, change.added);
}

void RowChanges::Block::Append(const Block& other, int begin, int end) {
  if (!other.rows_.HasAny(begin, end)) return;
  const std::span<Row> rows = rows_.Append(other.rows_, begin, end);
  const auto move_lists = [&](auto& to, const auto& from, uint32_t Row::* first,
                              uint32_t Row::* count) {
    const uint32_t start = rows.front().*first, stop = rows.back().*first + rows.back().*count;
    for (Row& row : rows) row.*first += to.size() - start;
    Extend(to, std::span(from).subspan(start, stop - start));
  };
  move_lists(removed_, other.removed_, &Row::first_removed, &Row::removed);
  move_lists(added_, other.added_, &Row::first_added, &Row::added);
}

void RowChanges::Block::Reserve(const Block& other, size_t more) {
  rows_.reserve(other.rows_.size() + more);
  if (!other.removed_.empty()) removed_.reserve(other.removed_.size() + more);
  added_.reserve(other.added_.size() + more);
}

void RowChanges::ForEach(absl::FunctionRef<void(int32_t, const RowChange&)> visit) const {
  blocks_.ForEach([&](int32_t key, const Block& block) {
    for (int slot = 0; slot < kBlockSlots; ++slot) {
      if (const auto change = block.Find(slot)) visit(key * kBlockSlots + slot, *change);
    }
  });
}

void RowChanges::Edit(std::span<const Entry> entries, Change change) {
  std::vector<uint32_t> positions = PositionsByRow(entries);
  const auto row_of = [&](uint32_t i) { return entries[i].row; };
  const auto block_of = [&](uint32_t i) { return entries[i].row / kBlockSlots; };
  const Block none;
  ForEachRun(positions, block_of, [&](int32_t key, std::span<uint32_t> in_block) {
    const Block* found = blocks_.Find(key);
    const Block& old = found != nullptr ? *found : none;
    Block block;
    block.Reserve(old, in_block.size());
    int filled_slots = 0;
    ForEachRun(in_block, row_of, [&](int32_t row, std::span<uint32_t> in_row) {
      if (in_row.size() > 1) {
        std::ranges::sort(in_row, {}, [&](uint32_t i) { return std::pair(entries[i].col, i); });
      }
      const int slot = row % kBlockSlots;
      block.Append(old, std::exchange(filled_slots, slot + 1), slot);
      block.Append(slot, change(row, old.Find(slot), in_row));
    });
    block.Append(old, filled_slots, kBlockSlots);
    blocks_.Set(key, std::move(block));
  });
}

}  // namespace tilegraph::backend
