#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Sums the weights of a graph's links by the cluster that they lead to. It is a hash table, and not
// an array over all clusters, so that it stays in the L1 cache. One thread uses one of these.
class LinkTally {
 public:
  // `weights` has one for each of the graph's entries, or is empty where all are 1.
  LinkTally(const Csr& graph, std::span<const int32_t> weights, std::span<const int32_t> cluster_of,
            int32_t clusters)
      : graph_(graph), weights_(weights), cluster_of_(cluster_of), clusters_(clusters) {}

  // Calls visit(cluster, weight) for each cluster that `nodes` link to. Loops do not count.
  template <typename Visit>
  void Sum(std::span<const int32_t> nodes, Visit visit) {
    size_t links = 0;
    for (const int32_t node : nodes) links += graph_.Row(node).size();
    MakeRoom(std::min(links, clusters_));
    Slot** end = filled_.data();
    for (const int32_t node : nodes) end = AddLinks(node, end);
    for (Slot* slot : std::span(filled_.data(), end)) {
      visit(slot->cluster, std::exchange(slot->weight, 0));
    }
  }

 private:
  struct Slot {
    int32_t cluster, weight;  // empty if the weight is 0
  };

  void MakeRoom(size_t clusters) {
    bits_ = std::max<int>(11, std::bit_width(4 * clusters));
    slots_.resize(std::max(slots_.size(), size_t{1} << bits_));
    filled_.resize(std::max(filled_.size(), clusters + 1));
  }

  Slot** AddLinks(int32_t node, Slot** filled) {
    const size_t shift = 64 - bits_, mask = (size_t{1} << bits_) - 1;
    const int32_t end = graph_.offsets[node + 1];
    for (int32_t i = graph_.offsets[node]; i < end; ++i) {
      const int32_t neighbour = graph_.columns[i];
      if (neighbour == node) continue;
      const int32_t cluster = cluster_of_[neighbour];
      size_t place = cluster * 0x9E3779B97F4A7C15 >> shift;
      // One branch, and a rare one: whether a cluster is new cannot be predicted.
      while (int64_t{slots_[place].cluster ^ cluster} * slots_[place].weight != 0) {
        place = (place + 1) & mask;
      }
      Slot& slot = slots_[place];
      *filled = &slot;
      filled += slot.weight == 0;
      slot = {cluster, slot.weight + (weights_.empty() ? 1 : weights_[i])};
    }
    return filled;
  }

  const Csr& graph_;
  const std::span<const int32_t> weights_, cluster_of_;
  const size_t clusters_;
  size_t bits_ = 0;
  std::vector<Slot> slots_;
  std::vector<Slot*> filled_;
};

}  // namespace tilegraph::kernels
