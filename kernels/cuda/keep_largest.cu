// A thread block takes one row. It finds the least rank to keep by its digits, the highest first,
// and then copies the entries that reach it.
#include <cub/block/block_scan.cuh>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.cuh"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kDigitBits = 8;
constexpr int kThreads = 1 << kDigitBits;  // one for each value of a digit

// The ranks to keep are those whose `known` bits are above `least`, and the first `ties` of those
// where they equal it.
struct Threshold {
  uint64_t known, least;
  int32_t ties;
  bool settled;  // all ties are kept, so further digits would change nothing
};

__global__ void __launch_bounds__(kThreads)
    KeepLargest(const __grid_constant__ KeepLargestArgs args) {
  using Scan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scan;
  __shared__ uint32_t counts[kThreads];
  __shared__ Threshold narrowed;
  const int32_t row = args.all.block.first + blockIdx.x, length = args.all.LengthOf(row);
  const int64_t start = args.all.StartOf(row);

  Threshold threshold{.ties = args.kept.LengthOf(row)};
  threshold.settled = threshold.ties == length;
  for (int shift = 64 - kDigitBits; shift >= 0 && !threshold.settled; shift -= kDigitBits) {
    const uint64_t digit = kThreads - 1 - threadIdx.x;  // so that the scan counts from the top
    counts[digit] = 0;
    __syncthreads();
    for (int32_t i = threadIdx.x; i < length; i += kThreads) {
      const uint64_t rank = args.RankOf(row, start + i);
      if ((rank & threshold.known) == threshold.least) {
        atomicAdd(&counts[(rank >> shift) % kThreads], 1);
      }
    }
    __syncthreads();
    const uint32_t count = counts[digit];
    uint32_t above = 0;
    Scan(scan).ExclusiveSum(count, above);
    if (const int32_t ties = threshold.ties - above; ties > 0 && ties <= count) {
      narrowed = {~uint64_t{0} << shift, threshold.least | digit << shift, ties, ties == count};
    }
    __syncthreads();
    threshold = narrowed;
  }

  int64_t place = args.kept.StartOf(row);
  for (uint32_t i = threadIdx.x; i - threadIdx.x < length; i += kThreads) {
    constexpr uint32_t kTie = 1 << 16;  // one scan counts both the ties and the ranks above
    const auto kept_of = [&](uint32_t count) {
      return count % kTie + min(count / kTie, uint32_t(threshold.ties));
    };
    uint32_t own = 0, before = 0, all = 0;
    if (i < length) {
      const uint64_t rank = args.RankOf(row, start + i) & threshold.known;
      own = rank > threshold.least ? 1 : rank == threshold.least ? kTie : 0;
    }
    Scan(scan).ExclusiveSum(own, before, all);
    if (kept_of(before + own) > kept_of(before)) args.Keep(start + i, place + kept_of(before));
    place += kept_of(all);
    threshold.ties -= min(all / kTie, uint32_t(threshold.ties));
    __syncthreads();
  }
}

}  // namespace

absl::Status Run(const KeepLargestArgs& args, const Gpu& /*gpu*/, const Context& context) {
  const RowBlock& block = args.all.block;
  return Launch(KeepLargest, {block.end - block.first, kThreads}, {context.stream}, args);
}

}  // namespace tilegraph::kernels::cuda
