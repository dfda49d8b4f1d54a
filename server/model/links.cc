#include "server/model/links.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/sum.h>

#include <algorithm>
#include <cmath>

#include "server/model/scope.h"

namespace tilegraph::model {
namespace {

// Work goes in chunks of about this many values, so that memory does not grow with the request.
constexpr int64_t kChunkValues = int64_t{1} << 24;

int64_t ChunkRows(int64_t row_values) { return kChunkValues / (row_values + 1) + 1; }

std::span<const int32_t> ChunkAt(std::span<const int32_t> all, int64_t start, int64_t size) {
  return all.subspan(start, std::min(size, std::ssize(all) - start));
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

  std::vector<std::vector<Recommendation>> lists;
  const int64_t chunk = ChunkRows(candidates.size(1) + rows.size(1));
  for (int64_t start = 0; start < std::ssize(nodes); start += chunk) {
    const auto queries = ChunkAt(nodes, start, chunk);
    // Ranking as many more as could be left out spares looking up whom a node links to.
    int64_t spare = 0;
    for (const int32_t node : queries) {
      const backend::Degree degree = graph.DegreeOf(node, /*weighted=*/false);
      if (!options.include_neighbors) spare = std::max<int64_t>(spare, degree.in + degree.out);
    }
    const int64_t ranked =
        std::min(options.k + spare + std::ssize(excluded) + 1, candidates.size(1));
    const auto [best, positions] = exact.index_select(0, UploadIndices(device, queries))
                                       .mm(candidates)
                                       .nan_to_num_(-INFINITY, INFINITY, -INFINITY)
                                       .topk(ranked);
    const at::Tensor scores = device.ToHost(best), others = device.ToHost(positions);
    const float* score = scores.const_data_ptr<float>();
    const int64_t* other = others.const_data_ptr<int64_t>();
    for (const int32_t node : queries) {
      std::vector<Recommendation>& list = lists.emplace_back();
      for (int64_t i = 0; i < ranked && std::ssize(list) < options.k; ++i) {
        const auto candidate = static_cast<int32_t>(options.first_candidate + other[i]);
        if (!left_out(node, candidate)) list.push_back({candidate, score[i]});
      }
      score += ranked;
      other += ranked;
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
