#include "server/model/links.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/sum.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "absl/functional/function_ref.h"
#include "server/model/scope.h"

namespace tilegraph::model {
namespace {

// Work goes in chunks of about this many values, so that memory does not grow with the request.
constexpr int64_t kChunkValues = int64_t{1} << 24;
constexpr int64_t kParallelScores = 1 << 17;

int64_t ChunkRows(int64_t row_values) { return kChunkValues / (row_values + 1) + 1; }

std::span<const int32_t> ChunkAt(std::span<const int32_t> all, int64_t start, int64_t size) {
  return all.subspan(start, std::min(size, std::ssize(all) - start));
}

// The k best of one node's candidates, best first. Candidate i is `first` + `positions[i]`, or
// `first` + i if that is null. `left_out` is asked only about those that score well enough.
std::vector<Recommendation> Best(std::span<const float> scores, const int64_t* positions,
                                 int32_t first, int32_t k,
                                 absl::FunctionRef<bool(int32_t)> left_out) {
  const auto better = [](Recommendation a, Recommendation b) {
    return a.score != b.score ? a.score > b.score : a.node < b.node;
  };
  std::vector<Recommendation> best;  // a heap, with the worst on top
  for (auto next = scores.begin();; ++next) {
    if (std::ssize(best) == k) {
      next = std::find_if(next, scores.end(), std::bind_front(std::less(), best.front().score));
    }
    if (next == scores.end()) break;
    const int64_t i = next - scores.begin();
    const auto node = static_cast<int32_t>(first + (positions != nullptr ? positions[i] : i));
    if (left_out(node)) continue;
    best.push_back({node, std::isnan(*next) ? -INFINITY : *next});
    std::ranges::push_heap(best, better);
    if (std::ssize(best) <= k) continue;
    std::ranges::pop_heap(best, better);
    best.pop_back();
  }
  std::ranges::sort_heap(best, better);
  return best;
}

// The most candidates that any of these nodes could leave out.
int64_t MostLeftOut(const backend::Graph& graph, std::span<const int32_t> nodes,
                    const RecommendOptions& options) {
  const int64_t others = std::ssize(options.excluded) + 1;
  if (options.include_neighbors) return others;
  int64_t neighbors = 0;
  for (const int32_t node : nodes) {
    const backend::Degree degree = graph.DegreeOf(node, /*weighted=*/false);
    neighbors = std::max<int64_t>(neighbors, degree.in + degree.out);
  }
  return neighbors + others;
}

}  // namespace

at::Tensor LinkScores(const at::Tensor& rows, std::span<const int32_t> sources,
                      std::span<const int32_t> targets) {
  at::Tensor scores = at::empty(std::ssize(sources), rows.options().dtype(at::kFloat));
  const int64_t chunk = ChunkRows(rows.size(1));
  for (int64_t start = 0; start < std::ssize(sources); start += chunk) {
    const int64_t pairs = std::ssize(ChunkAt(sources, start, chunk));
    const at::Tensor nodes = at::empty(2 * pairs, at::kInt);
    std::ranges::copy(ChunkAt(sources, start, chunk), nodes.data_ptr<int32_t>());
    std::ranges::copy(ChunkAt(targets, start, chunk), nodes.data_ptr<int32_t>() + pairs);
    // From memory that is not pinned, even this copy has read its source when it returns.
    const at::Tensor placed = nodes.to(rows.device(), at::kInt, /*non_blocking=*/true);
    const auto ends = rows.index_select(0, placed).to(at::kFloat).chunk(2);
    at::Tensor part = scores.narrow(0, start, pairs);
    at::sum_out(part, ends[0].mul_(ends[1]), 1);
  }
  return scores;
}

std::vector<std::vector<Recommendation>> Recommend(const backend::Graph& graph,
                                                   const at::Tensor& rows,
                                                   std::span<const int32_t> nodes,
                                                   const RecommendOptions& options) {
  const backend::Device& device = graph.device();
  const at::Tensor exact = rows.to(at::kFloat);
  const at::Tensor candidates = exact.slice(0, options.first_candidate).t();
  std::vector<int32_t> excluded(options.excluded.begin(), options.excluded.end());
  std::ranges::sort(excluded);
  const auto left_out = [&](int32_t node, int32_t other) {
    if (node == other || std::ranges::binary_search(excluded, other)) return true;
    return !options.include_neighbors &&
           (graph.HasEntry({node, other}) || graph.HasEntry({other, node}));
  };

  std::vector<std::vector<Recommendation>> lists(nodes.size());
  const int64_t chunk = ChunkRows(candidates.size(1) + rows.size(1));
  for (int64_t start = 0; start < std::ssize(nodes); start += chunk) {
    const auto queries = ChunkAt(nodes, start, chunk);
    at::Tensor scores = exact.index_select(0, UploadIndices(device, queries)).mm(candidates);
    at::Tensor positions;
    if (device.gpu()) {  // which sends only those that could be among the best
      const auto [best, places] =
          scores.nan_to_num_(-INFINITY, INFINITY, -INFINITY)
              .topk(std::min(options.k + MostLeftOut(graph, queries, options), candidates.size(1)));
      scores = device.ToHost(best);
      positions = device.ToHost(places);
    }
    const int64_t ranked = scores.size(1);
    const std::span<const float> all(scores.const_data_ptr<float>(), scores.numel());
    const int64_t* others = positions.defined() ? positions.const_data_ptr<int64_t>() : nullptr;
#pragma omp parallel for if (queries.size() > 1 && all.size() > kParallelScores)
    for (int64_t i = 0; i < std::ssize(queries); ++i) {
      lists[start + i] =
          Best(all.subspan(i * ranked, ranked), others != nullptr ? others + i * ranked : nullptr,
               options.first_candidate, options.k, std::bind_front(left_out, queries[i]));
    }
  }
  return lists;
}

int64_t RecommendBytes(const at::Tensor& rows, int64_t queries) {
  // A score, and at worst a ranked copy with its position, twice while they are sorted.
  constexpr int64_t kBytesPerScore = 4 + 2 * (4 + 8);
  const int64_t values = rows.size(0) + rows.size(1);
  const int64_t widened = rows.scalar_type() == at::kFloat ? 0 : rows.numel() * sizeof(float);
  return widened + std::min(queries * values, kChunkValues + values) * kBytesPerScore;
}

}  // namespace tilegraph::model
