#include <algorithm>

#include "kernels/cpu/algebra.h"
#include "kernels/cpu/instruction_sets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pair_scores.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilegraph::kernels::cpu::HWY_NAMESPACE {

template <typename T>
void ScorePairsOf(const PairScoresArgs& args, int64_t begin, int64_t end) {
  constexpr int kLookahead = 8;
  const auto row = [&](int64_t i) {
    return static_cast<const T*>(args.rows) + int64_t{args.ends[i]} * args.width;
  };
  for (int64_t i = begin; i < end; ++i) {
    const int64_t later = std::min(i + kLookahead, end - 1);
    PrefetchElements(row(later), args.width);
    PrefetchElements(row(args.pairs + later), args.width);
    args.scores[i] = Dot(row(i), row(args.pairs + i), args.width);
  }
}

void ScorePairs(const PairScoresArgs& args, int64_t begin, int64_t end) {
  WithElementType(args.type,
                  [&]<typename T>(std::type_identity<T>) { ScorePairsOf<T>(args, begin, end); });
}

}  // namespace tilegraph::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilegraph::kernels::cpu {

HWY_EXPORT(ScorePairs);

void Run(const PairScoresArgs& args) {
  constexpr int64_t kChunkPairs = 2048;
#pragma omp parallel for if (args.pairs > kChunkPairs)
  for (int64_t first = 0; first < args.pairs; first += kChunkPairs) {
    HWY_DYNAMIC_DISPATCH(ScorePairs)(args, first, std::min(first + kChunkPairs, args.pairs));
  }
}

}  // namespace tilegraph::kernels::cpu
#endif
