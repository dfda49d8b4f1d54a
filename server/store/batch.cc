#include "server/store/batch.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/crc/crc32c.h"
#include "common/status.h"
#include "formats/arrays/safetensors.h"
#include "formats/stored_ids.h"
#include "server/store/host_data.h"

namespace tilegraph::store {
namespace {

using backend::Changes;
using backend::Entry;

Entry Reversed(Entry entry) { return {entry.col, entry.row}; }

// Whether the entries are their own mirror image, weights included.
bool IsMirrored(std::span<const Entry> entries, const kernels::Values& weights = {}) {
  int64_t imbalance = 0;  // spares most other batches the sorting
  for (const Entry& entry : entries) imbalance += entry.row - entry.col;
  if (imbalance != 0) return false;

  std::vector<int32_t> forward(entries.size());
  std::iota(forward.begin(), forward.end(), 0);
  std::vector<int32_t> backward = forward;
  const auto entry = [&](int32_t i) { return entries[i]; };
  const auto reversed = [&](int32_t i) { return Reversed(entries[i]); };
  std::ranges::stable_sort(forward, {}, entry);
  std::ranges::stable_sort(backward, {}, reversed);
  return std::ranges::equal(forward, backward, {}, entry, reversed) &&
         kernels::Take(weights, forward) == kernels::Take(weights, backward);
}

// Turns changes of the users × items matrix into those of the graph that links them both ways.
void Link(Changes& changes, const Nodes& nodes) {
  changes.added_rows = changes.added_cols = changes.added_rows + changes.added_cols;
  std::vector<int32_t> twice(2 * changes.added.size());
  for (size_t i = 0; i < twice.size(); ++i) twice[i] = static_cast<int32_t>(i / 2);
  changes.weights = kernels::Take(changes.weights, twice);
  for (std::vector<Entry>* entries : {&changes.removed, &changes.added}) {
    for (const Entry& entry : std::exchange(*entries, {})) {
      const Entry link = {nodes.RowOf(entry.row, Side::kNodes),
                          nodes.RowOf(entry.col, Side::kItems)};
      entries->insert(entries->end(), {link, Reversed(link)});
    }
  }
}

formats::Array AsPairs(std::span<const Entry> entries) {
  formats::Array array =
      Borrow(std::span(reinterpret_cast<const int32_t*>(entries.data()), 2 * entries.size()));
  array.shape = {std::ssize(entries), 2};
  return array;
}

}  // namespace

int64_t Batch::bytes() const {
  constexpr int64_t kOverhead = 512, kIdBytes = 32;
  const auto weights = Borrow(changes.weights);
  return kOverhead + kIdBytes * (SizeOf(added_ids) + SizeOf(added_item_ids)) +
         sizeof(Entry) * (changes.removed.size() + changes.added.size()) +
         (weights ? weights->data.size() : 0) + sizeof(int32_t) * changes.feature_rows.size() +
         (changes.features.defined() ? changes.features.nbytes() : 0);
}

absl::StatusOr<std::shared_ptr<GraphVersion>> Apply(const GraphVersion& graph,
                                                    std::span<const Batch> batches) {
  auto next = std::make_shared<GraphVersion>(graph);
  next->version += std::ssize(batches);
  next->serial = NextSerial();
  const bool bipartite = graph.nodes.bipartite();
  std::vector<Changes> all;
  for (const Batch& batch : batches) {
    TG_ASSIGN_OR_RETURN(next->nodes, next->nodes.With(batch.added_ids, Side::kNodes));
    TG_ASSIGN_OR_RETURN(next->nodes, next->nodes.With(batch.added_item_ids, Side::kItems));
    Changes& changes = all.emplace_back(batch.changes);
    changes.added_rows = SizeOf(batch.added_ids);
    changes.added_cols = SizeOf(bipartite ? batch.added_item_ids : batch.added_ids);
    next->symmetric = next->symmetric && changes.added_rows == changes.added_cols &&
                      IsMirrored(changes.removed) && IsMirrored(changes.added, changes.weights);
  }
  next->graph = next->matrix = graph.matrix->With(all);
  if (bipartite) {
    for (Changes& changes : all) Link(changes, next->nodes);
    next->graph = graph.graph->With(all);
  }
  return next;
}

absl::StatusOr<std::string> Serialize(const Batch& batch) {
  const Changes& changes = batch.changes;
  formats::NamedArrays arrays;
  if (SizeOf(batch.added_ids) > 0) formats::PutIds(batch.added_ids, "ids", arrays);
  if (SizeOf(batch.added_item_ids) > 0) formats::PutIds(batch.added_item_ids, "item_ids", arrays);
  if (!changes.removed.empty()) arrays["removed"] = AsPairs(changes.removed);
  if (!changes.added.empty()) arrays["added"] = AsPairs(changes.added);
  if (std::optional<formats::Array> weights = Borrow(changes.weights)) {
    if (weights->dtype == formats::DType::kComplex128) {  // which safetensors does not have
      arrays["complex_weights"] = {formats::DType::kFloat64, {weights->size(), 2}, weights->data};
    } else {
      arrays["weights"] = *std::move(weights);
    }
  }
  if (changes.touches_features()) {
    arrays["feature_rows"] = Borrow(std::span(changes.feature_rows));
    arrays["features"] = ToArray(changes.features);
  }
  return formats::SerializeSafetensors(arrays);
}

absl::StatusOr<Batch> ParseBatch(const formats::Bytes& file) {
  TG_ASSIGN_OR_RETURN(const formats::NamedArrays arrays, formats::ParseSafetensors(file));
  TG_ASSIGN_OR_RETURN(auto ids, formats::GetIds(arrays, "ids"));
  TG_ASSIGN_OR_RETURN(auto item_ids, formats::GetIds(arrays, "item_ids"));
  Batch batch{std::move(ids).value_or(Ids()), std::move(item_ids).value_or(Ids())};
  Changes& changes = batch.changes;
  const auto copy = []<typename T>(const formats::Array& array, std::vector<T>& into) {
    into.assign(array.elements<T>().begin(), array.elements<T>().end());
  };
  for (const auto& [name, array] : arrays) {
    if (name == "removed") copy(array, changes.removed);
    if (name == "added") copy(array, changes.added);
    if (name == "weights") changes.weights = ToValues(ToTensor(array));
    if (name == "complex_weights") {
      copy(array, changes.weights.emplace<std::vector<std::complex<double>>>());
    }
    if (name == "feature_rows") copy(array, changes.feature_rows);
    if (name == "features") changes.features = ToTensor(array).clone();
  }
  return batch;
}

uint32_t Fingerprint(const Update& update) {
  absl::crc32c_t crc{0};
  const auto add = [&](std::string_view bytes) {
    crc = absl::ExtendCrc32c(absl::ExtendCrc32c(crc, absl::StrCat(bytes.size(), ":")), bytes);
  };
  const auto add_ids = [&](const Ids& ids) {
    formats::NamedArrays arrays;
    formats::PutIds(ids, "ids", arrays);
    for (const auto& [name, array] : arrays) add(array.data.view());
  };
  const auto add_tensor = [&](const at::Tensor& tensor) {
    add(tensor.defined() ? ToArray(tensor).data.view() : "");
  };
  for (const NodeFeatures* part : {&update.add_nodes, &update.set_features}) {
    add_ids(part->ids);
    add_ids(part->item_ids);
    add_tensor(part->features);
  }
  for (const Edges* part : {&update.remove_edges, &update.add_edges}) {
    add_ids(part->sources);
    add_ids(part->targets);
    add_tensor(part->weights);
  }
  add(update.undirected ? "undirected" : "");
  return static_cast<uint32_t>(crc);
}

}  // namespace tilegraph::store
