// A thread block holds a part of one query's ranks in registers, and finds the least one to keep
// bit by bit, the highest first. What the parts keep is ranked again, until one part is left.
#include <cub/block/block_scan.cuh>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kThreadRanks = 32;
constexpr int kPartRanks = kThreads * kThreadRanks;
static_assert(2 * TopScoresArgs::kMostOnGpu <= kPartRanks, "each round must leave fewer parts");

constexpr Rank kNone = 0;

__device__ Rank RankAt(const float* scores, int32_t i) { return RankOf(scores[i], i); }
__device__ Rank RankAt(const Rank* ranks, int32_t i) { return ranks[i]; }

// `from` is [queries, count], and `to` [queries, parts, keep].
template <typename Element>
__global__ void __launch_bounds__(kThreads)
    KeepBest(const Element* from, int32_t count, int parts, int keep, Rank* to) {
  using Scan = cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan;
  from += int64_t{blockIdx.x} / parts * count;
  to += int64_t{blockIdx.x} * keep;
  Rank ranks[kThreadRanks];
#pragma unroll
  for (int i = 0; i < kThreadRanks; ++i) {
    const uint32_t at = blockIdx.x % parts * kPartRanks + i * kThreads + threadIdx.x;
    ranks[i] = at < count ? RankAt(from, at) : kNone;
  }

  int place = 0;  // of this thread's first, among the ranks that were last counted
  const auto count_from = [&](Rank least) {
    int own = 0, all = 0;
#pragma unroll
    for (const Rank rank : ranks) own += rank >= least;
    Scan(scan).ExclusiveSum(own, place, all);
    __syncthreads();
    return all;
  };
  // No two ranks are equal, so at some bit exactly `keep` of them are left.
  Rank settled = 0, least = kNone + 1;
  int kept = count_from(least);
#pragma unroll 1
  for (Rank bit = Rank{1} << 63; kept > keep; bit /= 2) {
    const int left = count_from(settled | bit);
    if (left < keep) continue;
    least = settled |= bit;
    kept = left;
  }

#pragma unroll
  for (const Rank rank : ranks) {
    if (rank >= least) to[place++] = rank;
  }
  for (int i = kept + threadIdx.x; i < keep; i += kThreads) to[i] = kNone;
}

template <typename Element>
absl::Status Narrow(const TopScoresArgs& args, const Element* from, int32_t count,
                    const Context& context) {
  const int parts = DivideUp(count, kPartRanks);
  const int64_t blocks = int64_t{args.queries} * parts;
  const auto scratch = parts > 1 ? context.allocate(blocks * args.keep * sizeof(Rank)) : nullptr;
  Rank* to = parts > 1 ? static_cast<Rank*>(scratch.get()) : args.best;
  TG_RETURN_IF_ERROR(Launch(KeepBest<Element>, {blocks, kThreads}, {context.stream}, from, count,
                            parts, args.keep, to));
  return parts > 1 ? Narrow<Rank>(args, to, parts * args.keep, context) : absl::OkStatus();
}

}  // namespace

absl::Status Run(const TopScoresArgs& args, const Gpu& /*gpu*/, const Context& context) {
  if (args.keep > TopScoresArgs::kMostOnGpu) {
    return Invalid("a GPU keeps at most ", TopScoresArgs::kMostOnGpu, " ranks, not ", args.keep);
  }
  return Narrow(args, args.scores, args.candidates, context);
}

}  // namespace tilegraph::kernels::cuda
