#include "server/store/nodes.h"

#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "common/status.h"
#include "formats/tables/text.h"
#include "server/base/limits.h"

namespace tilegraph::store {
namespace {

template <typename T>
int32_t KeyOf(const T& value) {
  return static_cast<int32_t>(absl::HashOf(value) >> 33);
}

std::optional<int32_t> AsRowNumber(int64_t id, int32_t rows) {
  return id >= 0 && id < rows ? std::optional<int32_t>(id) : std::nullopt;
}

}  // namespace

int64_t SizeOf(const Ids& ids) {
  return std::visit([](const auto& list) { return std::ssize(list); }, ids);
}

std::string Describe(const Ids& ids, int64_t position) {
  if (const auto* integers = std::get_if<0>(&ids)) return absl::StrCat((*integers)[position]);
  return base::Quoted(std::get<1>(ids)[position]);
}

struct IdTable::Loaded {
  Ids ids;
  absl::flat_hash_map<int64_t, int32_t> by_integer;
  absl::flat_hash_map<std::string_view, int32_t> by_text;
  int64_t bytes = 0;
};

IdTable::IdTable(int32_t size) : size_(size) {}

absl::StatusOr<IdTable> IdTable::Create(Ids ids) {
  IdTable table(static_cast<int32_t>(SizeOf(ids)));
  const auto loaded = std::make_shared<Loaded>(std::move(ids));
  const auto index = [&](const auto& list, auto& map) {
    map.reserve(list.size());
    for (int32_t i = 0; i < table.size_; ++i) {
      if (const auto [first, fresh] = map.emplace(list[i], i); !fresh) {
        return Invalid("the id ", Describe(loaded->ids, i), " names both row ", first->second,
                       " and row ", i);
      }
    }
    loaded->bytes += list.size() * sizeof(list[0]) + map.capacity() * sizeof(*map.begin());
    return absl::OkStatus();
  };
  if (const auto* texts = std::get_if<1>(&loaded->ids)) {
    TG_RETURN_IF_ERROR(index(*texts, loaded->by_text));
    for (const std::string& text : *texts) loaded->bytes += std::ssize(text);
  } else {
    TG_RETURN_IF_ERROR(index(std::get<0>(loaded->ids), loaded->by_integer));
  }
  table.loaded_ = loaded;
  return table;
}

IdKind IdTable::kind() const {
  if (loaded_ == nullptr) return IdKind::kRowNumbers;
  return loaded_->ids.index() == 0 ? IdKind::kIntegers : IdKind::kText;
}

int64_t IdTable::bytes() const {
  constexpr int64_t kAddedIdBytes = 512;  // mostly the branches that lead to it
  return (loaded_ ? loaded_->bytes : 0) + added_.size() * kAddedIdBytes;
}

std::optional<IdTable::Id> IdTable::OwnForm(const Ids& ids, int64_t position) const {
  const bool text = kind() == IdKind::kText;
  if (const auto* integers = std::get_if<0>(&ids)) {
    return text ? Id(absl::StrCat((*integers)[position])) : Id((*integers)[position]);
  }
  const std::string& given = std::get<1>(ids)[position];
  if (text) return given;
  return formats::ParseInteger(given);
}

std::optional<int32_t> IdTable::Find(const Id& id) const {
  if (loaded_ == nullptr) return AsRowNumber(std::get<int64_t>(id), size_);
  if (const auto* integer = std::get_if<int64_t>(&id)) {
    const auto found = loaded_->by_integer.find(*integer);
    if (found != loaded_->by_integer.end()) return found->second;
  } else {
    const auto found = loaded_->by_text.find(std::get<std::string>(id));
    if (found != loaded_->by_text.end()) return found->second;
  }
  if (const std::vector<int32_t>* candidates = added_by_hash_.Find(KeyOf(id))) {
    for (const int32_t index : *candidates) {
      if (*added_.Find(index) == id) return index;
    }
  }
  return std::nullopt;
}

std::optional<int32_t> IdTable::Find(const Ids& ids, int64_t position) const {
  if (const auto* integers = std::get_if<0>(&ids); integers != nullptr && loaded_ == nullptr) {
    return AsRowNumber((*integers)[position], size_);  // the usual case, without a variant
  }
  const std::optional<Id> id = OwnForm(ids, position);
  return id ? Find(*id) : std::nullopt;
}

Ids IdTable::IdsOf(std::span<const int32_t> indices) const {
  if (loaded_ == nullptr) return std::vector<int64_t>(indices.begin(), indices.end());
  return std::visit(
      [&]<typename T>(const std::vector<T>& loaded) -> Ids {
        std::vector<T> ids;
        ids.reserve(indices.size());
        for (const int32_t i : indices) {
          ids.push_back(i < std::ssize(loaded) ? loaded[i] : std::get<T>(*added_.Find(i)));
        }
        return ids;
      },
      loaded_->ids);
}

Ids IdTable::All() const {
  std::vector<int32_t> indices(size_);
  std::iota(indices.begin(), indices.end(), 0);
  return IdsOf(indices);
}

absl::StatusOr<IdTable> IdTable::With(const Ids& ids) const {
  IdTable table = *this;
  for (int64_t i = 0; i < SizeOf(ids); ++i, ++table.size_) {
    const auto refuse = [&](const auto&... why) {
      return Invalid("node ", Describe(ids, i), " (at position ", i, ") ", why...);
    };
    std::optional<Id> id = OwnForm(ids, i);
    if (!id) return refuse("is text, but this graph's ids are integers");
    if (table.Find(*id)) return refuse("exists already");
    if (loaded_ != nullptr) {
      table.added_by_hash_.Edit(KeyOf(*id)).push_back(table.size_);
      table.added_.Edit(table.size_) = *std::move(id);
    } else if (std::get<int64_t>(*id) != table.size_) {
      return refuse("must be ", table.size_, ", as this graph's ids are row numbers");
    }
  }
  return table;
}

IdTable IdTable::Compacted() const {
  constexpr int64_t kIdsPerAddedId = 50;
  return added_.size() > size_ / kIdsPerAddedId ? *Create(All()) : *this;
}

Nodes::Nodes(IdTable nodes) : nodes_(std::move(nodes)) {}

Nodes::Nodes(IdTable users, IdTable items, std::span<const Side> added)
    : nodes_(std::move(users)),
      items_(std::move(items)),
      bipartite_(true),
      loaded_users_(nodes_.size() - std::ranges::count(added, Side::kNodes)),
      loaded_items_(items_.size() - std::ranges::count(added, Side::kItems)) {
  int32_t user = loaded_users_, item = loaded_items_;
  for (const Side side : added) {
    const int32_t row = user + item;
    Append({side, side == Side::kItems ? item++ : user++}, row);
  }
}

void Nodes::Append(Place place, int32_t row) {
  place_by_row_.Edit(row) = place;
  (place.side == Side::kItems ? item_rows_ : user_rows_).Edit(place.index) = row;
}

const IdTable& Nodes::table(Side side) const { return side == Side::kItems ? items_ : nodes_; }

int32_t Nodes::RowOf(int32_t index, Side side) const {
  if (!bipartite_) return index;
  if (side == Side::kNodes) return index < loaded_users_ ? index : *user_rows_.Find(index);
  return index < loaded_items_ ? loaded_users_ + index : *item_rows_.Find(index);
}

int32_t Nodes::IndexOf(int32_t row) const {
  if (!bipartite_ || row < loaded_users_) return row;
  const Place* added = place_by_row_.Find(row);
  return added != nullptr ? added->index : row - loaded_users_;
}

Side Nodes::SideOf(int32_t row) const {
  if (!bipartite_ || row < loaded_users_) return Side::kNodes;
  const Place* added = place_by_row_.Find(row);
  return added != nullptr ? added->side : Side::kItems;
}

std::vector<Side> Nodes::AddedSides() const {
  std::vector<Side> sides;
  place_by_row_.ForEach([&](int32_t, const Place& place) { sides.push_back(place.side); });
  return sides;
}

absl::StatusOr<std::vector<int32_t>> Nodes::RowsOf(const Ids& ids, Side side) const {
  std::vector<int32_t> rows(SizeOf(ids));
  if (side == Side::kItems && !bipartite_ && !rows.empty()) {
    return Invalid("items are given, but the graph is not bipartite");
  }
  const IdTable& known = table(side);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const std::optional<int32_t> index = known.Find(ids, i);
    if (!index) {
      const char* noun = !bipartite_ ? "node" : side == Side::kItems ? "item" : "user";
      const std::string range =
          known.kind() == IdKind::kRowNumbers
              ? absl::StrCat(": it has ", known.size(), " ", noun, "s, numbered from 0")
              : "";
      return absl::NotFoundError(absl::StrCat("the graph has no ", noun, " ", Describe(ids, i),
                                              " (at position ", i, ")", range));
    }
    rows[i] = RowOf(*index, side);
  }
  return rows;
}

Ids Nodes::IdsOf(std::span<const int32_t> rows, Side side) const {
  std::vector<int32_t> indices(rows.size());
  std::ranges::transform(rows, indices.begin(), [&](int32_t row) { return IndexOf(row); });
  return table(side).IdsOf(indices);
}

std::vector<int32_t> Nodes::AllRows(Side side) const {
  std::vector<int32_t> rows(table(side).size());
  for (int32_t i = 0; i < std::ssize(rows); ++i) rows[i] = RowOf(i, side);
  return rows;
}

absl::StatusOr<Nodes> Nodes::With(const Ids& ids, Side side) const {
  if (side == Side::kItems && !bipartite_ && SizeOf(ids) > 0) {
    return Invalid("items are given, but the graph is not bipartite");
  }
  Nodes next = *this;
  TG_ASSIGN_OR_RETURN((side == Side::kItems ? next.items_ : next.nodes_), table(side).With(ids));
  for (int32_t i = 0; bipartite_ && i < SizeOf(ids); ++i) {
    next.Append({side, table(side).size() + i}, size() + i);
  }
  return next;
}

Nodes Nodes::Compacted() const {
  Nodes compacted = *this;
  compacted.nodes_ = nodes_.Compacted();
  compacted.items_ = items_.Compacted();
  return compacted;
}

}  // namespace tilegraph::store
