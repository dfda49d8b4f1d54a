#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "server/backend/degree_sums.h"
#include "server/backend/entry.h"
#include "server/backend/persistent_map.h"
#include "server/backend/sparse_block.h"

namespace tilegraph::backend {

// Holds a value of any matrix exactly.
using Weight = std::complex<double>;

struct AddedEntry {
  int32_t col = 0;
  uint32_t arrival = 0;  // its place among the user's edges, counting those that are gone
  Weight weight;
};

// How a row differs from that of the prepared matrix, its base.
struct RowChange {
  std::span<const int32_t> removed;   // the base's columns that are gone, ascending
  std::span<const AddedEntry> added;  // by column, then by arrival
  int32_t lost = 0;                   // the base's entries in the removed columns
  RowSums sums;                       // of the row as it is now

  int64_t edits() const { return lost + std::ssize(added); }
};

// The RowChange of each changed row. Copies are cheap, and share the blocks that they do not edit.
class RowChanges {
 public:
  bool empty() const { return blocks_.empty(); }

  // Its lists are valid until the next Edit.
  std::optional<RowChange> Find(int32_t row) const {
    const Block* block = blocks_.Find(row / kBlockSlots);
    return block != nullptr ? block->Find(row % kBlockSlots) : std::nullopt;
  }

  // By ascending row.
  void ForEach(absl::FunctionRef<void(int32_t row, const RowChange&)> visit) const;

  // Sets each row that has some of the entries to what `change` returns, which is copied at once.
  // `positions` lead to the row's entries, by column and then in their own order.
  using Change = absl::FunctionRef<RowChange(int32_t row, const std::optional<RowChange>& before,
                                             std::span<const uint32_t> positions)>;
  void Edit(std::span<const Entry> entries, Change change);

 private:
  // Its rows' lists lie end to end, so that the allocations do not grow with their number.
  class Block {
   public:
    std::optional<RowChange> Find(int slot) const {
      const Row* row = rows_.Find(slot);
      if (row == nullptr) return std::nullopt;
      return RowChange{std::span(removed_).subspan(row->first_removed, row->removed),
                       std::span(added_).subspan(row->first_added, row->added), row->lost,
                       row->sums};
    }

    // These two fill it in the order of the slots.
    void Append(int slot, const RowChange& change);
    void Append(const Block& other, int begin, int end);
    // Makes room for what `other` has, and for so many more items.
    void Reserve(const Block& other, size_t more);

   private:
    struct Row {
      uint32_t first_removed, removed, first_added, added;
      int32_t lost;
      RowSums sums;
    };

    static constexpr int kInline = 4;

    SparseBlock<Row, kInline> rows_;
    absl::InlinedVector<int32_t, kInline> removed_;
    absl::InlinedVector<AddedEntry, kInline> added_;
  };

  PersistentMap<Block> blocks_;
};

}  // namespace tilegraph::backend
