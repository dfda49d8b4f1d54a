#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace tilegraph::backend {

// A map from non-negative integers whose copies share their storage: a copy takes constant time,
// and an edit copies only the path to its key. As with any value, a map may be read and copied
// from many threads while none edits it; editing a copy disturbs nobody.
template <typename Value>
class PersistentMap {
 public:
  PersistentMap() = default;
  PersistentMap(const PersistentMap& other) { *this = other; }
  PersistentMap& operator=(const PersistentMap& other) {
    if (this == &other) return *this;
    root_ = other.root_;
    height_ = other.height_;
    size_ = other.size_;
    // Neither map may edit in place what both now hold.
    owner_ = 0;
    if (other.owner_.load(std::memory_order_relaxed) != 0) other.owner_ = 0;
    return *this;
  }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // Null if the key is absent. Valid until this map is edited or destroyed.
  const Value* Find(int32_t key) const {
    if (!Covers(key)) return nullptr;
    const Node* node = root_.get();
    for (int level = height_; level > 0 && node != nullptr; --level) {
      node = static_cast<const Branch*>(node)->children[Digit(key, level)].get();
    }
    return node == nullptr ? nullptr : &static_cast<const Leaf*>(node)->value;
  }

  // The key's value, made if it is absent. Valid until this map is copied.
  Value& Edit(int32_t key) { return Own<Leaf>(SlotFor(key)).value; }

  // Unlike an assignment to Edit(key), it does not copy the old value first.
  void Set(int32_t key, Value value) {
    std::shared_ptr<Node>& slot = SlotFor(key);
    slot = std::make_shared<Leaf>(Leaf{{owner_.load()}, std::move(value)});
  }

  // Calls visit(key, value) in the order of the keys.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    Walk(root_.get(), height_, 0, visit);
  }

 private:
  static constexpr int kBits = 4;
  static constexpr int kFanOut = 1 << kBits;

  struct Node {
    uint64_t owner = 0;  // the map that made it, and may edit it until that map is copied
  };
  struct Branch : Node {
    std::array<std::shared_ptr<Node>, kFanOut> children;
  };
  struct Leaf : Node {
    Value value{};
  };

  static int Digit(int32_t key, int level) { return (key >> kBits * (level - 1)) % kFanOut; }
  bool Covers(int32_t key) const { return int64_t{key} >> kBits * height_ == 0; }

  // The place of the key's leaf, on a path that this map owns. The caller fills it.
  std::shared_ptr<Node>& SlotFor(int32_t key) {
    static std::atomic<uint64_t> owners = 0;
    if (owner_ == 0) owner_ = ++owners;
    for (; !Covers(key); ++height_) {
      if (root_ == nullptr) continue;
      std::shared_ptr<Node> lower = std::exchange(root_, nullptr);
      Own<Branch>(root_).children[0] = std::move(lower);
    }
    std::shared_ptr<Node>* slot = &root_;
    for (int level = height_; level > 0; --level) {
      slot = &Own<Branch>(*slot).children[Digit(key, level)];
    }
    size_ += *slot == nullptr;
    return *slot;
  }

  template <typename Kind>
  Kind& Own(std::shared_ptr<Node>& slot) {
    const uint64_t owner = owner_.load(std::memory_order_relaxed);
    if (slot == nullptr || slot->owner != owner) {
      slot = slot ? std::make_shared<Kind>(static_cast<Kind&>(*slot)) : std::make_shared<Kind>();
      slot->owner = owner;
    }
    return static_cast<Kind&>(*slot);
  }

  template <typename Visit>
  static void Walk(const Node* node, int level, int32_t prefix, const Visit& visit) {
    if (node == nullptr) return;
    if (level == 0) {
      visit(prefix, static_cast<const Leaf*>(node)->value);
      return;
    }
    for (int digit = 0; digit < kFanOut; ++digit) {
      Walk(static_cast<const Branch*>(node)->children[digit].get(), level - 1,
           prefix << kBits | digit, visit);
    }
  }

  std::shared_ptr<Node> root_;
  int height_ = 0;
  int64_t size_ = 0;
  mutable std::atomic<uint64_t> owner_ = 0;
};

}  // namespace tilegraph::backend
