#include "server/model/links.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "common/status.h"
#include "kernels/algebra.h"
#include "server/backend/operands.h"
#include "server/backend/scratch.h"
#include "server/model/scope.h"

namespace tilegraph::model {
namespace {

using backend::DataOf;
using kernels::Rank;

// Work goes in chunks of about this many values, so that memory does not grow with the request.
constexpr int64_t kChunkValues = int64_t{1} << 24;

// Runs a kernel on `device`, or on the host if that is null.
absl::Status Run(backend::Device* device, const kernels::AlgebraArgs& args) {
  if (device == nullptr) return kernels::Run(args, std::nullopt, {});
  return kernels::Run(args, device->gpu(), backend::ScratchContext(*device));
}

// The `keep` highest ranks in each row of `scores`, in host memory.
absl::StatusOr<at::Tensor> TopRanks(backend::Device* device, const at::Tensor& scores,
                                    int32_t keep) {
  const at::Tensor best = at::empty({scores.size(0), keep}, scores.options().dtype(at::kLong));
  TG_RETURN_IF_ERROR(
      Run(device, kernels::TopScoresArgs{.queries = static_cast<int32_t>(scores.size(0)),
                                         .candidates = static_cast<int32_t>(scores.size(1)),
                                         .keep = keep,
                                         .scores = DataOf<float>(scores),
                                         .best = static_cast<Rank*>(best.data_ptr())}));
  return device != nullptr ? device->ToHost(best) : best;
}

// Kernels rank all candidates, and the host then leaves out those that a node must not be given.
class Recommender {
 public:
  Recommender(const backend::Graph& graph, const RecommendOptions& options)
      : graph_(graph),
        options_(options),
        excluded_(options.excluded.begin(), options.excluded.end()) {
    std::ranges::sort(excluded_);
  }

  // `scores` is [nodes, candidates].
  absl::Status Fill(std::span<const int32_t> nodes, const at::Tensor& scores,
                    std::span<std::vector<Recommendation>> lists) const {
    const auto enough = [&](int32_t node) {
      return static_cast<int32_t>(std::min(options_.k + MostLeftOut(node), scores.size(1)));
    };
    const int32_t keep =
        std::min(enough(std::ranges::max(nodes, {}, enough)), kernels::TopScoresArgs::kMostOnGpu);
    TG_ASSIGN_OR_RETURN(const at::Tensor best, TopRanks(&graph_.device(), scores, keep));
    const std::span ranks = RanksIn(best);
#pragma omp parallel for if (nodes.size() > 1 && ranks.size() > 1 << 15)
    for (size_t i = 0; i < nodes.size(); ++i)
      lists[i] = Choose(nodes[i], ranks.subspan(i * keep, keep));

    for (int64_t i = 0; i < std::ssize(nodes); ++i) {  // a hub's neighbours may have filled them
      if (std::ssize(lists[i]) == options_.k || enough(nodes[i]) <= keep) continue;
      const at::Tensor own = graph_.device().ToHost(scores.narrow(0, i, 1));
      TG_ASSIGN_OR_RETURN(const at::Tensor more, TopRanks(nullptr, own, enough(nodes[i])));
      lists[i] = Choose(nodes[i], RanksIn(more));
    }
    return absl::OkStatus();
  }

 private:
  static std::span<Rank> RanksIn(const at::Tensor& ranks) {
    return {static_cast<Rank*>(ranks.data_ptr()), static_cast<size_t>(ranks.numel())};
  }

  int64_t MostLeftOut(int32_t node) const {
    const backend::Degree degree =
        options_.include_neighbors ? backend::Degree() : graph_.DegreeOf(node, /*weighted=*/false);
    return std::ssize(excluded_) + 1 + static_cast<int64_t>(degree.in + degree.out);
  }

  bool IsLeftOut(int32_t node, int32_t other) const {
    if (node == other || std::ranges::binary_search(excluded_, other)) return true;
    return !options_.include_neighbors &&
           (graph_.HasEntry({node, other}) || graph_.HasEntry({other, node}));
  }

  std::vector<Recommendation> Choose(int32_t node, std::span<Rank> ranks) const {
    std::vector<Recommendation> list;
    std::ranges::make_heap(ranks);
    for (; !ranks.empty() && std::ssize(list) < options_.k; ranks = ranks.first(ranks.size() - 1)) {
      std::ranges::pop_heap(ranks);
      const int32_t other = options_.first_candidate + kernels::CandidateOf(ranks.back());
      if (!IsLeftOut(node, other)) list.push_back({other, kernels::ScoreOf(ranks.back())});
    }
    return list;
  }

  const backend::Graph& graph_;
  const RecommendOptions& options_;
  std::vector<int32_t> excluded_;  // ascending
};

}  // namespace

absl::StatusOr<at::Tensor> LinkScores(backend::Device* device, const at::Tensor& rows,
                                      const at::Tensor& ends) {
  const at::Tensor dense = rows.contiguous();
  at::Tensor scores = at::empty(ends.size(1), rows.options().dtype(at::kFloat));
  TG_ASSIGN_OR_RETURN(const kernels::DType type, backend::KernelType(rows.scalar_type()));
  TG_RETURN_IF_ERROR(
      Run(device, kernels::PairScoresArgs{.type = type,
                                          .width = static_cast<int32_t>(rows.size(1)),
                                          .rows = DataOf(dense),
                                          .pairs = ends.size(1),
                                          .ends = DataOf<int32_t>(ends),
                                          .scores = scores.data_ptr<float>()}));
  return scores;
}

absl::StatusOr<std::vector<std::vector<Recommendation>>> Recommend(
    const backend::Graph& graph, const at::Tensor& rows, std::span<const int32_t> nodes,
    const RecommendOptions& options) {
  const at::Tensor exact = rows.to(at::kFloat);
  const at::Tensor candidates = exact.slice(0, options.first_candidate).t();
  const Recommender recommender(graph, options);
  std::vector<std::vector<Recommendation>> lists(nodes.size());
  if (candidates.size(1) == 0) return lists;
  const size_t chunk = kChunkValues / (candidates.size(1) + rows.size(1)) + 1;
  for (size_t start = 0; start < nodes.size(); start += chunk) {
    const auto queries = nodes.subspan(start, std::min(chunk, nodes.size() - start));
    const at::Tensor scores =
        exact.index_select(0, UploadIndices(graph.device(), queries)).mm(candidates);
    TG_RETURN_IF_ERROR(recommender.Fill(queries, scores, std::span(lists).subspan(start)));
  }
  return lists;
}

int64_t RecommendBytes(const at::Tensor& rows, int64_t queries) {
  const int64_t values = rows.size(0) + rows.size(1);
  const int64_t widened = rows.scalar_type() == at::kFloat ? 0 : rows.numel() * sizeof(float);
  return widened +
         std::min(queries * values, kChunkValues + values) * (sizeof(float) + sizeof(Rank));
}

}  // namespace tilegraph::model
