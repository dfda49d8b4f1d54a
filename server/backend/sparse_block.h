#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"

namespace tilegraph::backend {

// A PersistentMap holds neighbouring rows or columns in blocks, as a batch then makes one node for
// each block that it touches instead of one for each item.
inline constexpr int kBlockSlots = 32;

// A map from 0..kBlockSlots - 1, which stores only the values that it has. The first kInline
// take no allocation, which would be most of what a small batch costs.
template <typename Value, int kInline>
class SparseBlock {
 public:
  bool HasAny(int begin, int end) const { return (filled_ & Below(end)) >> begin != 0; }

  // Null if the slot is empty. Valid until the next change.
  const Value* Find(int slot) const { return Has(slot) ? &values_[Before(slot)] : nullptr; }
  Value* Find(int slot) { return Has(slot) ? &values_[Before(slot)] : nullptr; }

  // The slot is empty.
  Value& Insert(int slot, const Value& value) {
    const bool last = filled_ >> slot == 0;
    filled_ |= uint64_t{1} << slot;
    return last ? values_.emplace_back(value)
                : *values_.insert(values_.begin() + Before(slot), value);
  }

  // Copies the values that `other` has in a stretch of slots, which lie after all of its own, and
  // returns the copies.
  std::span<Value> Append(const SparseBlock& other, int begin, int end) {
    const std::span stretch = other.Between(begin, end);
    filled_ |= other.filled_ & Below(end) & ~Below(begin);
    return {values_.insert(values_.end(), stretch.begin(), stretch.end()), stretch.size()};
  }

  size_t size() const { return values_.size(); }
  void reserve(size_t values) { values_.reserve(std::min<size_t>(values, kBlockSlots)); }

 private:
  static uint64_t Below(int slot) { return (uint64_t{1} << slot) - 1; }
  std::span<const Value> Between(int begin, int end) const {
    return {values_.data() + Before(begin), values_.data() + Before(end)};
  }
  bool Has(int slot) const { return (filled_ >> slot & 1) != 0; }
  int Before(int slot) const { return std::popcount(filled_ & Below(slot)); }

  uint64_t filled_ = 0;  // a bit for each slot that has a value
  absl::InlinedVector<Value, kInline> values_;
};

}  // namespace tilegraph::backend
