// Multilevel label propagation. A node joins the cluster with the highest
//
//   (weight of its links into the cluster) / (volume of the cluster + scale)
//
// Clusters much smaller than `scale` compete by links and so grow; larger ones compete by density
// and so stop at the edge of a real community. Each level merges the clusters of the one below at a
// larger scale, and the order is a walk of the resulting tree.
#include "kernels/format/clustering.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

namespace tilegraph::kernels {
namespace {

constexpr float kFirstScaleInRows = 128;
constexpr float kScaleGrowth = 6;
constexpr int kMaxRounds = 3;
constexpr int kBatches = 16;      // per round; a batch sees the moves of those before it
constexpr int kRunLength = 16;    // consecutive nodes that share a batch
constexpr int kCoarseLinks = 32;  // a merged node keeps only its heaviest links
constexpr int64_t kParallelLinks = 1 << 17;

struct Level {
  std::span<const int32_t> offsets, neighbours;
  std::span<const float> weights;  // empty where all are 1
  std::vector<float> volumes;      // entries of the matrix that a node stands for

  int32_t size() const { return std::ssize(volumes); }
  bool parallel() const { return std::ssize(neighbours) > kParallelLinks; }
};

// Sums the weights of links by the cluster that they lead to.
class Tally {
 public:
  explicit Tally(int32_t clusters) : sums_(clusters) {}

  void AddLinksOf(const Level& level, int32_t node, std::span<const int32_t> cluster_of) {
    const int32_t begin = level.offsets[node], end = level.offsets[node + 1];
    touched_.resize(std::max<size_t>(touched_.size(), count_ + end - begin));
    for (int32_t i = begin; i < end; ++i) {
      if (level.neighbours[i] == node) continue;
      const int32_t cluster = cluster_of[level.neighbours[i]];
      touched_[count_] = cluster;
      count_ += sums_[cluster] == 0;
      sums_[cluster] += level.weights.empty() ? 1 : level.weights[i];
    }
  }

  // Calls visit(cluster, weight) for each, and starts afresh.
  template <typename Visit>
  void Drain(Visit visit) {
    for (const int32_t cluster : std::span(touched_).first(std::exchange(count_, 0))) {
      visit(cluster, std::exchange(sums_[cluster], 0));
    }
  }

 private:
  std::vector<float> sums_;
  std::vector<int32_t> touched_;
  size_t count_ = 0;
};

// Returns each node's cluster, named after one node.
std::vector<int32_t> Propagate(const Level& level, float scale) {
  std::vector<int32_t> cluster_of(level.size());
  std::iota(cluster_of.begin(), cluster_of.end(), 0);
  std::vector<int32_t> wanted = cluster_of;
  std::vector<float> volume = level.volumes;
  const int run_length = std::clamp(level.size() / 4096, 1, kRunLength);
  const auto for_run = [&](int64_t first, auto visit) {
    const int64_t end = std::min<int64_t>(first + run_length, level.size());
    for (int64_t node = first; node < end; ++node) visit(node);
  };
  const int64_t stride = kBatches * run_length;
  int64_t moves = 0;
  bool settled = false;
#pragma omp parallel if (level.parallel())
  {
    Tally tally(level.size());
    for (int step = 0; step < kMaxRounds * kBatches && !settled; ++step) {
      const int64_t start = step % kBatches * run_length;
#pragma omp for schedule(dynamic, 4)
      for (int64_t first = start; first < level.size(); first += stride) {
        for_run(first, [&](int32_t node) {
          const int32_t own = cluster_of[node];
          float best = 0;
          tally.AddLinksOf(level, node, cluster_of);
          tally.Drain([&](int32_t cluster, float weight) {
            const float joined = volume[cluster] + (cluster == own ? 0 : level.volumes[node]);
            const float score = weight / (joined + scale);
            if (score > best || (score == best && cluster == own)) {
              best = score;
              wanted[node] = cluster;
            }
          });
        });
      }
#pragma omp single
      {
        for (int64_t first = start; first < level.size(); first += stride) {
          for_run(first, [&](int32_t node) {
            if (wanted[node] == cluster_of[node]) return;
            volume[cluster_of[node]] -= level.volumes[node];
            volume[wanted[node]] += level.volumes[node];
            cluster_of[node] = wanted[node];
            ++moves;
          });
        }
        if (step % kBatches == kBatches - 1)
          settled = std::exchange(moves, 0) <= level.size() / 100;
      }
    }
  }
  return cluster_of;
}

// Renumbers the clusters from 0 in the order of their first nodes, and lists each one's members.
Csr Members(std::vector<int32_t>& cluster_of) {
  std::vector<int32_t> number(cluster_of.size(), -1), nodes(cluster_of.size());
  int32_t clusters = 0;
  for (int32_t& cluster : cluster_of) {
    if (number[cluster] < 0) number[cluster] = clusters++;
    cluster = number[cluster];
  }
  std::iota(nodes.begin(), nodes.end(), 0);
  return *CsrFromCoordinates<int32_t>(clusters, std::ssize(nodes), cluster_of, nodes, {});
}

// The graph whose nodes are the clusters. Loops fill the places that a node has no links for.
Csr Contract(const Level& level, const Csr& members, std::span<const int32_t> cluster_of) {
  Csr graph{.rows = members.rows,
            .cols = members.rows,
            .offsets = std::vector<int32_t>(members.rows + 1)};
  for (int32_t node = 0; node < level.size(); ++node) {
    int32_t& places = graph.offsets[cluster_of[node] + 1];
    places += std::min(kCoarseLinks - places, level.offsets[node + 1] - level.offsets[node]);
  }
  std::partial_sum(graph.offsets.begin(), graph.offsets.end(), graph.offsets.begin());
  graph.columns.resize(graph.entries());
  auto& weights = graph.values.emplace<std::vector<float>>(graph.entries());
#pragma omp parallel if (level.parallel())
  {
    Tally tally(members.rows);
    std::vector<std::pair<float, int32_t>> found;
#pragma omp for schedule(dynamic, 4)
    for (int32_t cluster = 0; cluster < members.rows; ++cluster) {
      found.clear();
      for (const int32_t node : members.Row(cluster)) tally.AddLinksOf(level, node, cluster_of);
      tally.Drain([&](int32_t other, float weight) {
        if (other != cluster) found.emplace_back(weight, other);
      });
      const size_t places = graph.Row(cluster).size();
      if (found.size() > places)
        std::ranges::nth_element(found, found.begin() + places, std::greater());
      found.resize(places, {0, cluster});
      int32_t i = graph.offsets[cluster];
      for (const auto& [weight, other] : found) {
        graph.columns[i] = other;
        weights[i++] = weight;
      }
    }
  }
  return graph;
}

std::vector<int32_t> OrderLevel(const Level& level, float scale, bool finest) {
  std::vector<int32_t> cluster_of = Propagate(level, scale);
  const Csr members = Members(cluster_of);
  if (members.rows == level.size() || scale > 1e12F) return members.columns;

  const Csr graph = Contract(level, members, cluster_of);
  Level coarse{graph.offsets, graph.columns, std::get<std::vector<float>>(graph.values),
               std::vector<float>(members.rows)};
  for (int32_t node = 0; node < level.size(); ++node) {
    coarse.volumes[cluster_of[node]] += level.volumes[node];
  }
  std::vector<int32_t> order;
  bool rising = false;
  for (const int32_t cluster : OrderLevel(coarse, scale * kScaleGrowth, false)) {
    const auto first =
        order.insert(order.end(), members.Row(cluster).begin(), members.Row(cluster).end());
    if (!finest) continue;
    // Rows of like length share the most. Turning about at each cluster keeps them adjacent.
    rising = !rising;
    std::stable_sort(first, order.end(), [&](int32_t a, int32_t b) {
      return rising ? level.volumes[a] < level.volumes[b] : level.volumes[a] > level.volumes[b];
    });
  }
  return order;
}

std::vector<int32_t> OrderGraph(const Csr& graph) {
  Level level{graph.offsets, graph.columns, {}, std::vector<float>(graph.rows)};
  for (int32_t row = 0; row < graph.rows; ++row) level.volumes[row] = graph.Row(row).size();
  return OrderLevel(level, kFirstScaleInRows * graph.entries() / std::max(graph.rows, 1), true);
}

// Rows and then columns as the nodes of one undirected graph.
Csr Bipartite(const Csr& matrix) {
  const Csr transposed = Transpose({matrix.rows, matrix.cols, matrix.offsets, matrix.columns});
  Csr graph{matrix.rows + matrix.cols, matrix.rows + matrix.cols, matrix.offsets};
  graph.columns.reserve(2 * matrix.columns.size());
  for (const int32_t column : matrix.columns) graph.columns.push_back(matrix.rows + column);
  graph.columns.insert(graph.columns.end(), transposed.columns.begin(), transposed.columns.end());
  for (const int32_t end : std::span(transposed.offsets).subspan(1)) {
    graph.offsets.push_back(matrix.entries() + end);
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
