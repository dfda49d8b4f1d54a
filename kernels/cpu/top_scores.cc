#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "kernels/cpu/algebra.h"

namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelScores = 1 << 17;
constexpr size_t kBlock = 32;  // scores that are passed over together

// Collects twice the ranks that are wanted, drops the lower half, and from then on looks only at
// scores above those.
void KeepBest(std::span<const float> scores, std::span<Rank> best) {
  std::vector<Rank> ranks;
  float least = NAN;  // which no score is at or below
  const auto drop_lower = [&] {
    std::ranges::nth_element(ranks, ranks.begin() + std::ssize(best) - 1, std::greater());
    ranks.resize(best.size());
    least = ScoreOf(ranks.back());
  };
  for (size_t first = 0; first < scores.size(); first += kBlock) {
    const size_t end = std::min(first + kBlock, scores.size());
    int low = 0;
#pragma omp simd reduction(+ : low)
    for (size_t i = first; i < end; ++i) low += scores[i] <= least;
    if (low == kBlock) continue;
    for (size_t i = first; i < end; ++i) {
      if (!(scores[i] <= least)) ranks.push_back(RankOf(scores[i], i));
    }
    if (ranks.size() >= 2 * best.size()) drop_lower();
  }
  drop_lower();
  std::ranges::copy(ranks, best.begin());
}

}  // namespace

void Run(const TopScoresArgs& args) {
  const size_t candidates = args.candidates, keep = args.keep;
#pragma omp parallel for if (args.queries > 1 && args.queries * candidates > kParallelScores)
  for (int32_t query = 0; query < args.queries; ++query) {
    KeepBest({args.scores + query * candidates, candidates}, {args.best + query * keep, keep});
  }
}

}  // namespace tilegraph::kernels::cpu
