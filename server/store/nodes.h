#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/backend/persistent_map.h"

namespace tilegraph::store {

// Node ids as users give them. An integer and its decimal text name the same node.
using Ids = std::variant<std::vector<int64_t>, std::vector<std::string>>;

int64_t SizeOf(const Ids& ids);

// One id as messages show it: 17, or "alice" in quotes.
std::string Describe(const Ids& ids, int64_t position);

enum class IdKind { kRowNumbers, kIntegers, kText };

// The ids of a run of indices 0, 1, 2... Immutable; copies are cheap and share their storage.
class IdTable {
 public:
  // Each index is its own id.
  explicit IdTable(int32_t size = 0);
  // Refuses an id that appears twice.
  static absl::StatusOr<IdTable> Create(Ids ids);

  int32_t size() const { return size_; }
  IdKind kind() const;
  int64_t bytes() const;

  std::optional<int32_t> Find(const Ids& ids, int64_t position) const;
  Ids IdsOf(std::span<const int32_t> indices) const;
  Ids All() const;

  // With `ids` at the end, at a cost that depends on them alone. Refuses an id that is taken and,
  // where ids are row numbers, one that is not the next.
  absl::StatusOr<IdTable> With(const Ids& ids) const;
  // The same ids. If many were added, they now take as little room and time as the loaded ones.
  IdTable Compacted() const;

 private:
  struct Loaded;
  using Id = std::variant<int64_t, std::string>;

  std::optional<Id> OwnForm(const Ids& ids, int64_t position) const;
  std::optional<int32_t> Find(const Id& id) const;

  int32_t size_ = 0;
  std::shared_ptr<const Loaded> loaded_;  // null for row numbers
  backend::PersistentMap<Id> added_;      // by index
  backend::PersistentMap<std::vector<int32_t>> added_by_hash_;
};

// Which ids are meant. Only a bipartite graph has items; its other nodes are the users.
enum class Side : uint8_t { kNodes, kItems };

// Translates between users' ids and the rows that models, features and outputs are indexed by.
// Immutable; copies are cheap.
//
// A node's row never changes. In a bipartite graph the loaded users come first, then the loaded
// items, then the nodes that updates added, in the order that they came.
class Nodes {
 public:
  Nodes() = default;
  explicit Nodes(IdTable nodes);
  // `added` is the side of each node that updates added; they are the last of their tables.
  Nodes(IdTable users, IdTable items, std::span<const Side> added = {});

  bool bipartite() const { return bipartite_; }
  int32_t size() const { return nodes_.size() + items_.size(); }
  // Its indices are the rows (for items, the columns) of the matrix that SpMM multiplies.
  const IdTable& table(Side side = Side::kNodes) const;

  // NOT_FOUND names the first id that the graph lacks, and its position.
  absl::StatusOr<std::vector<int32_t>> RowsOf(const Ids& ids, Side side = Side::kNodes) const;
  // The rows are all of that side.
  Ids IdsOf(std::span<const int32_t> rows, Side side = Side::kNodes) const;
  // The row of every node of a side, ascending, which is also the order of its table.
  std::vector<int32_t> AllRows(Side side) const;

  int32_t RowOf(int32_t index, Side side) const;
  int32_t IndexOf(int32_t row) const;
  Side SideOf(int32_t row) const;
  // As the constructor takes it.
  std::vector<Side> AddedSides() const;

  absl::StatusOr<Nodes> With(const Ids& ids, Side side) const;
  Nodes Compacted() const;

 private:
  struct Place {
    Side side = Side::kNodes;
    int32_t index = 0;
  };

  void Append(Place place, int32_t row);

  IdTable nodes_, items_;
  bool bipartite_ = false;
  int32_t loaded_users_ = 0, loaded_items_ = 0;
  // Of the nodes added to a bipartite graph.
  backend::PersistentMap<Place> place_by_row_;
  backend::PersistentMap<int32_t> user_rows_, item_rows_;
};

}  // namespace tilegraph::store
