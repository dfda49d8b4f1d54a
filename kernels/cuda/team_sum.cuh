#pragma once

#include "kernels/cuda/launch.cuh"

namespace tilegraph::kernels::cuda {

// Replaces each value with its sum over a team, a power of two of adjacent lanes. All of them get
// the same bits. The whole warp must call this together.
template <typename Sum, int kCount>
__device__ __forceinline__ void SumOverTeam(Sum (&values)[kCount], int lanes) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    if (distance >= lanes) break;
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] += __shfl_xor_sync(kWholeWarp, values[i], distance);
  }
}

}  // namespace tilegraph::kernels::cuda
