#include "server/model/neighborhood.h"

#include "absl/container/flat_hash_map.h"
#include "server/backend/graph.h"

namespace tilegraph::model {

std::optional<Neighborhood> Neighborhood::Expand(const backend::Graph& graph,
                                                 std::span<const int32_t> targets, int hops,
                                                 int64_t max_entries) {
  Neighborhood around;
  absl::flat_hash_map<int32_t, int32_t> numbers;
  const auto renumber = [&](std::span<int32_t> nodes) {
    numbers.reserve(std::min<size_t>(numbers.size() + nodes.size(), graph.rows()));
    for (int32_t& node : nodes) {
      const auto [found, is_new] = numbers.try_emplace(node, around.nodes_.size());
      if (is_new) around.nodes_.push_back(node);
      node = found->second;
    }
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
