// One launch for each sweep. A block owns a chunk of w and leaves its share of each dot product,
// and every block of the next launch adds the shares up in the same order.
#include <algorithm>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kThreads = 1024;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kLeastChunk = 256;

// Shares of w's dot products with the vectors, as [count, blocks].
struct Shares {
  double* at = nullptr;
  int32_t first = 0;  // the rows before it are not measured
};

// The same bits in every lane.
template <typename Term>
__device__ double SumOverWarp(int begin, int end, Term term) {
  double sum[1] = {};
#pragma unroll 8
  for (int i = begin + Lane(); i < end; i += kWarpSize) sum[0] += term(i);
  SumOverTeam(sum, kWarpSize);
  return sum[0];
}

// Takes from w the parts that `removed` holds, if any. Then it fills `measured` or, without that,
// scales w.
__global__ void __launch_bounds__(kThreads) Sweep(const OrthogonalizeArgs args, int64_t chunk,
                                                  const Shares removed, const Shares measured) {
  __shared__ double parts[kMostBasisVectors];
  __shared__ double whole;  // w's part along itself, which is 0 among the parts
  const int warp = threadIdx.x / kWarpSize;
  const bool leads_warp = Lane() == 0;
  const bool leads_grid = blockIdx.x == 0 && threadIdx.x == 0;
  const int64_t begin = blockIdx.x * chunk;
  const int pairs = std::min(chunk, args.length - begin) / 2;
  const auto pairs_of = [&](int i) { return reinterpret_cast<double2*>(args.vector(i) + begin); };
  double2* const w = pairs_of(args.target);
  AwaitEarlierKernels();

  if (removed.at != nullptr) {
    for (int i = removed.first + warp; i < args.count; i += kWarps) {
      const double* shares = removed.at + i * gridDim.x;
      const double part = SumOverWarp(0, gridDim.x, [&](int block) { return shares[block]; });
      if (leads_warp) parts[i] = i == args.target ? 0 : part;
      if (leads_warp && i == args.target) whole = part;
    }
    __syncthreads();

    double scale = 1;
    if (measured.at != nullptr) {
      if (leads_grid) args.coefficients[0] = parts[args.source];
    } else {
      const auto square = [&](int i) { return parts[i] * parts[i]; };
      const double length = RemainingLength(whole, SumOverWarp(0, args.count, square));
      scale = length > 0 ? 1 / length : 0;
      if (leads_grid) {
        args.coefficients[0] += parts[args.source];
        args.coefficients[1] = length;
      }
    }
    // From the last vector down, because those were read last and may still be in the L2 cache.
    for (int e = threadIdx.x; e < pairs; e += kThreads) {
      double2 pair = w[e];
#pragma unroll 8
      for (int i = args.count - 1; i >= removed.first; --i) {
        const double2 other = pairs_of(i)[e];
        pair.x -= parts[i] * other.x;
        pair.y -= parts[i] * other.y;
      }
      w[e] = {pair.x * scale, pair.y * scale};
    }
    __syncthreads();
  }

  if (measured.at == nullptr) return;
  for (int i = measured.first + warp; i < args.count; i += kWarps) {
    const double2* vector = pairs_of(i);
    const double share = SumOverWarp(0, pairs, [&](int e) {
      const double2 own = w[e], other = vector[e];
      return own.x * other.x + own.y * other.y;
    });
    if (leads_warp) measured.at[i * gridDim.x + blockIdx.x] = share;
  }
}

}  // namespace

absl::Status Run(const OrthogonalizeArgs& args, const Gpu& gpu, const Context& context) {
  const int64_t chunk = std::max<int64_t>(
      kLeastChunk, RoundUp(DivideUp(args.length, gpu.multiprocessors), kBasisAlignment));
  const Grid grid{DivideUp(args.length, chunk), kThreads};
  const auto scratch = context.allocate(2 * args.count * grid.blocks * sizeof(double));
  const Shares coupled{static_cast<double*>(scratch.get()), args.first_coupled};
  const Shares all{coupled.at + args.count * grid.blocks, 0};

  const Queue queue{context.stream, gpu.family == Family::kHopper};
  TG_RETURN_IF_ERROR(Launch(Sweep, grid, queue, args, chunk, Shares(), coupled));
  TG_RETURN_IF_ERROR(Launch(Sweep, grid, queue, args, chunk, coupled, all));
  return Launch(Sweep, grid, queue, args, chunk, all, Shares());
}

}  // namespace tilegraph::kernels::cuda
