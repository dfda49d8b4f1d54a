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
constexpr int kMostBlocks = 128;
constexpr int kLeastChunk = 256;

// Shares of w's dot products, as [count + 1, blocks]. Row `count` is for w with itself.
struct Shares {
  double* at = nullptr;
  int32_t first = 0;  // the rows before it are not measured
};

// The same bits in every lane.
template <typename Term>
__device__ double SumOverWarp(int64_t begin, int64_t end, Term term) {
  double sum[1] = {};
#pragma unroll 8
  for (int64_t i = begin + threadIdx.x % kWarpSize; i < end; i += kWarpSize) sum[0] += term(i);
  SumOverTeam(sum, kWarpSize);
  return sum[0];
}

// Takes from w the parts that `removed` holds, if any. Then it fills `measured` or, without that,
// appends w to the basis.
__global__ void __launch_bounds__(kThreads) Sweep(const OrthogonalizeArgs args, int64_t chunk,
                                                  const Shares removed, const Shares measured) {
  __shared__ double parts[kMostBasisVectors];
  const int warp = threadIdx.x / kWarpSize;
  const bool leads_warp = threadIdx.x % kWarpSize == 0;
  const bool leads_grid = blockIdx.x == 0 && threadIdx.x == 0;
  const int64_t begin = blockIdx.x * chunk, end = std::min(begin + chunk, args.length);

  if (removed.at != nullptr) {
    for (int i = removed.first + warp; i <= args.count; i += kWarps) {
      const double* shares = removed.at + i * gridDim.x;
      const double part = SumOverWarp(0, gridDim.x, [&](int64_t block) { return shares[block]; });
      if (leads_warp) parts[i] = part;
    }
    __syncthreads();

    const double along_last = args.count > removed.first ? parts[args.count - 1] : 0;
    double scale = 1;
    double* to = args.w;
    if (measured.at != nullptr) {
      if (leads_grid) args.coefficients[0] = along_last;
    } else {
      const double squares =
          SumOverWarp(0, args.count, [&](int64_t i) { return parts[i] * parts[i]; });
      const double length = RemainingLength(parts[args.count], squares);
      scale = length > 0 ? 1 / length : 0;
      to = args.vector(args.count);
      if (leads_grid) {
        args.coefficients[0] += along_last;
        args.coefficients[1] = length;
      }
    }
    for (int64_t e = begin + threadIdx.x; e < end; e += kThreads) {
      double element = args.w[e];
#pragma unroll 8
      for (int i = removed.first; i < args.count; ++i) {
        element -= parts[i] * args.vector(i)[e];
      }
      to[e] = element * scale;
    }
    __syncthreads();
  }

  if (measured.at == nullptr) return;
  for (int i = measured.first + warp; i <= args.count; i += kWarps) {
    const double* vector = i < args.count ? args.vector(i) : args.w;
    const double share = SumOverWarp(begin, end, [&](int64_t e) { return vector[e] * args.w[e]; });
    if (leads_warp) measured.at[i * gridDim.x + blockIdx.x] = share;
  }
}

}  // namespace

absl::Status Orthogonalize(const OrthogonalizeArgs& args, const Context& context) {
  const int64_t chunk =
      std::max<int64_t>(kLeastChunk, RoundUp(DivideUp(args.length, kMostBlocks), kWarpSize));
  const int dots = args.count + 1;
  const Grid grid{DivideUp(args.length, chunk), kThreads};
  const auto scratch = context.allocate(2 * dots * grid.blocks * sizeof(double));
  const Shares coupled{static_cast<double*>(scratch.get()), args.first_coupled};
  const Shares all{coupled.at + dots * grid.blocks, 0};

  const Queue queue{context.stream};
  TG_RETURN_IF_ERROR(Launch(Sweep, grid, queue, args, chunk, Shares(), coupled));
  TG_RETURN_IF_ERROR(Launch(Sweep, grid, queue, args, chunk, coupled, all));
  return Launch(Sweep, grid, queue, args, chunk, all, Shares());
}

}  // namespace tilegraph::kernels::cuda
