#include "server/model/neighborhood.h"

#include "absl/container/flat_hash_map.h"
#include "server/backend/graph.h"

namespace tilegraph::model {
namespace {

// Numbers nodes in the order that they are first seen.
class Numbering {
 public:
  // `seen` gains each new node, so that a number is its position there.
  Numbering(int32_t graph_nodes, std::vector<int32_t>& seen)
      : graph_nodes_(graph_nodes), seen_(seen) {}

  // Replaces each node with its number.
  void Renumber(std::span<int32_t> nodes) {
    const size_t most = seen_.size() + nodes.size();
    if (most <= graph_nodes_ / kNodesPerHashed && of_all_.empty()) {
      of_few_.reserve(most);
      for (int32_t& node : nodes) node = Of(node, of_few_.try_emplace(node, kNew).first->second);
      return;
    }
    if (of_all_.empty()) {
      of_all_.assign(graph_nodes_, kNew);
      for (int32_t number = 0; const int32_t node : seen_) of_all_[node] = number++;
    }
    for (int32_t& node : nodes) node = Of(node, of_all_[node]);
  }

 private:
  static constexpr int32_t kNew = -1;
  // Hashing a node takes as long as clearing the places of this many in an array.
  static constexpr int32_t kNodesPerHashed = 32;

  int32_t Of(int32_t node, int32_t& number) {
    if (number == kNew) {
      number = std::ssize(seen_);
      seen_.push_back(node);
    }
    return number;
  }

  const int32_t graph_nodes_;
  std::vector<int32_t>& seen_;
  absl::flat_hash_map<int32_t, int32_t> of_few_;
  std::vector<int32_t> of_all_;
};

}  // namespace

std::optional<Neighborhood> Neighborhood::Expand(const backend::Graph& graph,
                                                 std::span<const int32_t> targets, int hops,
                                                 int64_t max_entries) {
  Neighborhood around;
  Numbering numbering(graph.rows(), around.nodes_);
  const auto renumber = [&](std::span<int32_t> nodes) {
    numbering.Renumber(nodes);
    around.counts_.push_back(around.nodes_.size());
  };
  around.targets_.assign(targets.begin(), targets.end());
  renumber(around.targets_);

  for (int hop = 0; hop < hops; ++hop) {
    const auto frontier = around.nodes().subspan(around.offsets_.size() - 1);
    const int64_t known = around.entries();
    int64_t entries = known;
    for (const int32_t node : frontier) entries += graph.RowLength(node);
    if (entries > std::min(max_entries, kMaxExtent)) return std::nullopt;
    around.columns_.reserve(entries);
    for (const int32_t node : frontier) {
      graph.AppendRow(node, &around.columns_, graph.binary() ? nullptr : &around.weights_);
      around.offsets_.push_back(around.columns_.size());
    }
    renumber(std::span(around.columns_).subspan(known));
  }
  return around;
}

kernels::Csr Neighborhood::Block(int hops) const {
  const int32_t rows = counts_[hops], entries = offsets_[rows];
  kernels::Csr block{.rows = rows,
                     .cols = counts_[hops + 1],
                     .offsets = {offsets_.begin(), offsets_.begin() + rows + 1},
                     .columns = {columns_.begin(), columns_.begin() + entries}};
  if (!weights_.empty()) block.values = std::vector(weights_.begin(), weights_.begin() + entries);
  return block;
}

}  // namespace tilegraph::model
