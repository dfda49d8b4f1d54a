// Multilevel label propagation. A node joins the cluster with the highest
//
//   (weight of its links into the cluster) / (volume of the cluster + scale)
//
// Clusters much smaller than `scale` compete by links and so grow; larger ones compete by density
// and so stop at the edge of a real community. Each level merges the clusters of the one below at a
// larger scale, and the order is a walk of the resulting tree.
//
// Weights and volumes are integers, so no sum depends on the order in which threads add to it.
#include "kernels/format/clustering.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "common/large_vector.h"
#include "kernels/format/counting_sort.h"
#include "kernels/format/for_each_row.h"
#include "kernels/format/link_tally.h"

namespace tilegraph::kernels {
namespace {

constexpr float kFirstScaleInRows = 128;
constexpr float kScaleGrowth = 6;
constexpr int kMaxRounds = 3;
constexpr int kBatches = 16;      // per round; a batch sees the moves of those before it
constexpr int kRunLength = 16;    // consecutive nodes that share a batch
constexpr int kCoarseLinks = 32;  // a merged node keeps only its heaviest links
constexpr int64_t kParallelLinks = 1 << 16;
constexpr int32_t kNodesInCache = 1 << 16;

struct Level {
  const Csr& graph;
  std::span<const int32_t> weights;  // of the graph's entries; empty where all are 1
  std::span<const int32_t> volumes;  // entries of the matrix that a node stands for

  int32_t size() const { return graph.rows; }
  bool parallel() const { return graph.entries() > kParallelLinks; }
  // Where it does not, a loop of prefetches goes ahead of the work, so that the misses overlap.
  bool fits_cache() const { return size() <= kNodesInCache; }
};

int RunLength(int32_t nodes) { return std::clamp(nodes / 4096, 1, kRunLength); }

class Propagation {
 public:
  Propagation(const Level& level, float scale)
      : level_(level),
        scale_(scale),
        run_length_(RunLength(level.size())),
        cluster_of_(LargeVector<int32_t>(level.size())),
        wanted_(LargeVector<int32_t>(level.size())),
        volumes_(LargeVector<int32_t>(level.size())) {
    std::iota(cluster_of_.begin(), cluster_of_.end(), 0);
    std::ranges::copy(level.volumes, volumes_.begin());
  }

  // Returns each node's cluster, named after one node.
  std::vector<int32_t> Run() && {
    for (int round = 0; round < kMaxRounds; ++round) {
      if (Round() <= level_.size() / 100) break;
    }
    return std::move(cluster_of_);
  }

 private:
  // Returns the number of nodes that moved.
  int64_t Round() {
    const int64_t size = level_.size(), stride = kBatches * run_length_;
    int64_t moves = 0;
#pragma omp parallel if (level_.parallel()) reduction(+ : moves)
    {
      LinkTally tally(level_.graph, level_.weights, cluster_of_, size);
      for (int64_t start = 0; start < stride; start += run_length_) {
#pragma omp for schedule(dynamic, 4)
        for (int64_t first = start; first < size; first += stride) {
          Choose(first, std::min(first + run_length_, size), tally);
        }
#pragma omp for
        for (int64_t first = start; first < size; first += stride) {
          moves += Move(first, std::min(first + run_length_, size));
        }
      }
    }
    return moves;
  }

  void Choose(int32_t first, int32_t end, LinkTally& tally) {
    if (!level_.fits_cache()) {
      for (int32_t i = level_.graph.offsets[first]; i < level_.graph.offsets[end]; ++i) {
        __builtin_prefetch(&volumes_[cluster_of_[level_.graph.columns[i]]]);
      }
    }
    for (int32_t node = first; node < end; ++node) {
      const int32_t own = cluster_of_[node], volume = level_.volumes[node];
      uint64_t best = own;  // the rank, and then the cluster
      tally.Sum({&node, 1}, [&](int32_t cluster, float weight) {
        const int32_t joined = volumes_[cluster] + (cluster == own ? 0 : volume);
        // Positive floats rank as their bits do. A tie keeps the node where it is.
        const uint64_t rank =
            2 * std::bit_cast<uint32_t>(weight / (joined + scale_)) + (cluster == own);
        best = std::max(best, rank << 32 | cluster);
      });
      wanted_[node] = static_cast<int32_t>(best);
    }
  }

  int Move(int32_t first, int32_t end) {
    for (int32_t node = first; node < end; ++node) {
      __builtin_prefetch(&volumes_[cluster_of_[node]]);
      __builtin_prefetch(&volumes_[wanted_[node]]);
    }
    int moves = 0;
    for (int32_t node = first; node < end; ++node) {
      if (wanted_[node] == cluster_of_[node]) continue;
#pragma omp atomic
      volumes_[cluster_of_[node]] -= level_.volumes[node];
#pragma omp atomic
      volumes_[wanted_[node]] += level_.volumes[node];
      cluster_of_[node] = wanted_[node];
      ++moves;
    }
    return moves;
  }

  const Level& level_;
  const float scale_;
  const int run_length_;
  std::vector<int32_t> cluster_of_, wanted_;  // by node
  std::vector<int32_t> volumes_;              // by cluster
};

// Renumbers the clusters from 0 in the order of their first nodes, and lists each one's members.
Csr Members(std::span<int32_t> cluster_of) {
  Csr members{.cols = static_cast<int32_t>(cluster_of.size()),
              .columns = LargeVector<int32_t>(cluster_of.size())};
  std::vector<int32_t> numbers = LargeVector<int32_t>(cluster_of.size(), INT32_MAX);
  for (int32_t& cluster : cluster_of) {
    cluster = numbers[cluster] = std::min(numbers[cluster], members.rows);
    members.rows += cluster == members.rows;
  }
  members.offsets = CountingSort<int32_t>(cluster_of, members.rows,
                                          [&](int32_t begin, int32_t end, std::span<int32_t> next) {
                                            for (int32_t node = begin; node < end; ++node)
                                              members.columns[next[cluster_of[node]]++] = node;
                                          });
  return members;
}

// The level above, whose nodes are the clusters.
struct Contracted {
  Csr graph;  // loops fill the places that a node has no links for
  std::vector<int32_t> weights, volumes;
};

// All of it but the links, for which it makes room.
Contracted MergeNodes(const Level& level, const Csr& members) {
  Contracted coarse{.graph = {members.rows, members.rows, LargeVector<int32_t>(members.rows + 1)},
                    .volumes = LargeVector<int32_t>(members.rows)};
  std::vector<int32_t>& offsets = coarse.graph.offsets;
#pragma omp parallel for if (level.parallel())
  for (int32_t cluster = 0; cluster < members.rows; ++cluster) {
    int32_t links = 0;
    for (const int32_t node : members.Row(cluster)) {
      links += std::ssize(level.graph.Row(node));
      coarse.volumes[cluster] += level.volumes[node];
    }
    offsets[cluster + 1] = std::min(links, kCoarseLinks);
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  coarse.graph.columns = LargeVector<int32_t>(offsets.back());
  coarse.weights = LargeVector<int32_t>(offsets.back());
  return coarse;
}

Contracted Contract(const Level& level, const Csr& members, std::span<const int32_t> cluster_of) {
  Contracted coarse = MergeNodes(level, members);
  const int run_length = RunLength(members.rows);
#pragma omp parallel if (level.parallel())
  {
    LinkTally tally(level.graph, level.weights, cluster_of, members.rows);
    std::vector<int64_t> links;  // the weight, and then the other cluster
#pragma omp for schedule(dynamic, 4)
    for (int32_t first = 0; first < members.rows; first += run_length) {
      const int32_t end = std::min(first + run_length, members.rows);
      if (!level.fits_cache()) {
        const std::span nodes(members.Row(first).data(),
                              members.offsets[end] - members.offsets[first]);
        ForEachRow(level.graph, nodes, [&](int32_t node) {
          for (const int32_t other : level.graph.Row(node)) __builtin_prefetch(&cluster_of[other]);
        });
      }
      for (int32_t cluster = first; cluster < end; ++cluster) {
        links.clear();
        tally.Sum(members.Row(cluster), [&](int32_t other, int64_t weight) {
          if (other != cluster) links.push_back(weight << 32 | other);
        });
        if (links.size() > kCoarseLinks) {
          std::ranges::nth_element(links, links.begin() + kCoarseLinks, std::greater());
        }
        links.resize(coarse.graph.Row(cluster).size(), cluster);
        for (int32_t i = coarse.graph.offsets[cluster]; const int64_t link : links) {
          coarse.graph.columns[i] = static_cast<int32_t>(link);
          coarse.weights[i++] = static_cast<int32_t>(link >> 32);
        }
      }
    }
  }
  return coarse;
}

// The members of each of `clusters` in turn.
std::vector<int32_t> Expand(const Level& level, const Csr& members,
                            std::span<const int32_t> clusters, bool finest) {
  std::vector<int32_t> starts(clusters.size() + 1), order = LargeVector<int32_t>(level.size());
  for (size_t i = 0; i < clusters.size(); ++i) {
    starts[i + 1] = starts[i] + std::ssize(members.Row(clusters[i]));
  }
#pragma omp parallel for if (level.parallel()) schedule(dynamic, 16)
  for (size_t i = 0; i < clusters.size(); ++i) {
    const std::span nodes(order.begin() + starts[i], order.begin() + starts[i + 1]);
    std::ranges::copy(members.Row(clusters[i]), nodes.begin());
    if (!finest) continue;
    // Rows of like length share the most. Turning about at each cluster keeps them adjacent.
    const int sign = i % 2 == 0 ? 1 : -1;
    std::ranges::sort(nodes, {},
                      [&](int32_t node) { return std::pair(sign * level.volumes[node], node); });
  }
  return order;
}

std::vector<int32_t> OrderLevel(const Level& level, float scale, bool finest) {
  std::vector<int32_t> cluster_of = Propagation(level, scale).Run();
  Csr members = Members(cluster_of);
  if (members.rows == level.size() || scale > 1e12F) return std::move(members.columns);
  const auto [graph, weights, volumes] = Contract(level, members, cluster_of);
  return Expand(level, members, OrderLevel({graph, weights, volumes}, scale * kScaleGrowth, false),
                finest);
}

std::vector<int32_t> OrderGraph(const Csr& graph) {
  std::vector<int32_t> volumes = LargeVector<int32_t>(graph.rows);
  for (int32_t row = 0; row < graph.rows; ++row) volumes[row] = std::ssize(graph.Row(row));
  const float scale = kFirstScaleInRows * graph.entries() / std::max(graph.rows, 1);
  return OrderLevel({graph, {}, volumes}, scale, true);
}

// Rows and then columns as the nodes of one undirected graph.
Csr Bipartite(const Csr& matrix) {
  const Csr transposed = Transpose(matrix);
  const int32_t nodes = matrix.rows + matrix.cols, entries = matrix.entries();
  Csr graph{nodes, nodes, matrix.offsets, LargeVector<int32_t>(2 * entries)};
  for (const int32_t end : std::span(transposed.offsets).subspan(1)) {
    graph.offsets.push_back(entries + end);
  }
#pragma omp parallel for if (entries > kParallelLinks)
  for (int32_t i = 0; i < entries; ++i) {
    graph.columns[i] = matrix.rows + matrix.columns[i];
    graph.columns[entries + i] = transposed.columns[i];
  }
  return graph;
}

}  // namespace

std::vector<int32_t> ClusterRows(const Csr& matrix) {
  if (matrix.rows == matrix.cols) return OrderGraph(matrix);
  std::vector<int32_t> order = OrderGraph(Bipartite(matrix));
  std::erase_if(order, [&](int32_t node) { return node >= matrix.rows; });
  return order;
}

}  // namespace tilegraph::kernels
