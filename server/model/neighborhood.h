#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::backend {
class Graph;
}

namespace tilegraph::model {

// All that can send a message to a few nodes within some hops, in host memory. Nodes are numbered
// locally by their distance, so those within any number of hops are a prefix.
class Neighborhood {
 public:
  // `targets` are nodes of `graph`, which is square, and may repeat. Gives up, before reading them,
  // once the rows to read hold more than `max_entries` entries. Touches no device.
  static std::optional<Neighborhood> Expand(const backend::Graph& graph,
                                            std::span<const int32_t> targets, int hops,
                                            int64_t max_entries);

  int hops() const { return static_cast<int>(counts_.size()) - 1; }
  int64_t entries() const { return offsets_.back(); }

  // The graph's ids of all the nodes, or of those within `hops` of a target.
  std::span<const int32_t> nodes() const { return nodes_; }
  std::span<const int32_t> Within(int hops) const { return nodes().first(counts_[hops]); }

  // The local number of each target.
  std::span<const int32_t> targets() const { return targets_; }

  // The edges from Within(hops + 1) to Within(hops). Unlike other matrices', its rows are not
  // sorted, which would take as long as finding them: it suits a plain SpMM and attention alone.
  kernels::Csr Block(int hops) const;

 private:
  std::vector<int32_t> nodes_;
  std::vector<int32_t> counts_;
  std::vector<int32_t> targets_;
  std::vector<int32_t> offsets_ = {0};
  std::vector<int32_t> columns_;
  std::vector<float> weights_;  // empty for a binary graph
};

}  // namespace tilegraph::model
