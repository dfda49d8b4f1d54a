#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/team_sum.cuh"
#include "kernels/format/attention_args.h"

// What kernels that score edges are built from. A team is a power of two of adjacent lanes that
// share the channels of a row, each lane holding packs of four.
namespace tilegraph::kernels::cuda {

template <typename T>
struct alignas(kPackChannels * sizeof(T)) PackOf {
  T channel[kPackChannels];
};
using Pack = PackOf<float>;

// One load instruction. Zeros if `wanted` is false.
template <typename T>
__device__ __forceinline__ Pack LoadPack(const T* from, bool wanted) {
  Pack pack = {};
  if (wanted) {
    const PackOf<T> stored = *reinterpret_cast<const PackOf<T>*>(from);
#pragma unroll
    for (int c = 0; c < kPackChannels; ++c) pack.channel[c] = static_cast<float>(stored.channel[c]);
  }
  return pack;
}

template <typename T>
__device__ __forceinline__ void StorePack(T* to, const Pack& pack) {
  PackOf<T> stored;
#pragma unroll
  for (int c = 0; c < kPackChannels; ++c) stored.channel[c] = static_cast<T>(pack.channel[c]);
  *reinterpret_cast<PackOf<T>*>(to) = stored;
}

// The smallest team that holds `channels` with `packs` in each lane, up to a warp.
inline int TeamLanes(int channels, int packs) {
  const unsigned needed = (channels - 1) / (packs * kPackChannels) + 1;
  return std::min(32U, std::bit_ceil(needed));
}

}  // namespace tilegraph::kernels::cuda
