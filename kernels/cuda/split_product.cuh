#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/packet.cuh"

// A product at full accuracy on Tensor Cores, from compute capability 8.0 on. It is a main product
// of rounded operands, and a correction that adds what the rounding left out:
//
//            main                correction
//   float32  x₁·w₁ in TF32       x₂·w + x₁·w₂ in bfloat16     (x = x₁ + x₂, w = w₁ + w₂)
//   16 bits  x·w₁ in x's type    x·w₂ in x's type
//
// Both sides go in chunks of four packets a row, and lane l holds packet l % 4 of row l / 4. The
// order of a chunk's inputs does not matter if both sides agree, so packets serve as fragments.
namespace tilegraph::kernels::cuda {

inline constexpr int kChunkPackets = 4;

using Words = Lanes<uint32_t, 4>;
struct Parts {
  Words main, correction;
};

__device__ inline uint32_t Pair(float first, float second) {
  return BitCast<uint32_t>(__floats2bfloat162_rn(first, second));
}

// Not NaN, and not so large that rounding makes it Inf. Any other value gets no correction, which
// would turn the main product's Inf into NaN.
__device__ inline bool Moderate(float value) { return fabsf(value) < 3e38F; }

__device__ inline float RoundToTf32(float value) {
  return __uint_as_float((__float_as_uint(value) + (Moderate(value) ? 0x1000 : 0)) & ~0x1FFF);
}

template <typename T>
__device__ Parts SplitInputs(uint4 packet) {
  Parts parts{BitCast<Words>(packet)};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      const float value = __uint_as_float(parts.main.at[i]), high = RoundToTf32(value);
      parts.main.at[i] = __float_as_uint(high);
      parts.correction.at[i] = Moderate(value) ? Pair(value - high, high) : 0;
    } else {
      using Two = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
      const auto most = BitCast<Two>(std::is_same_v<T, __half> ? 0x7BFF7BFF : 0x7F7F7F7F);
      parts.correction.at[i] =
          BitCast<uint32_t>(__hmax2(__hmin2(BitCast<Two>(parts.main.at[i]), most), __hneg2(most)));
    }
  }
  return parts;
}

template <typename T>
__device__ Parts SplitWeights(const Sums<T>& weights) {
  Sums<T> high, low;
#pragma unroll
  for (int i = 0; i < kPacketSize<T>; ++i) {
    const float value = weights.at[i];
    high.at[i] = std::is_same_v<T, float> ? RoundToTf32(value) : static_cast<float>(T(value));
    low.at[i] = Moderate(high.at[i]) ? value - high.at[i] : 0;
  }
  Parts parts{BitCast<Words>(Narrow<T>(high)), BitCast<Words>(Narrow<T>(low))};
  if constexpr (std::is_same_v<T, float>) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      parts.correction.at[i] = Moderate(weights.at[i]) ? Pair(weights.at[i], low.at[i]) : 0;
    }
  }
  return parts;
}

#define TG_MMA(shape, type)                                                                      \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                           \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
               : "r"(upper.at[i]), "r"(lower.at[i]), "r"(upper.at[i + 1]), "r"(lower.at[i + 1]), \
                 "r"(weights.at[i]), "r"(weights.at[i + 1]))

// float stands for TF32.
template <typename T>
__device__ void MultiplyChunk(float (&sums)[4], const Words& upper, const Words& lower,
                              const Words& weights) {
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    if constexpr (std::is_same_v<T, float>) TG_MMA("m16n8k8", "tf32");
    if constexpr (std::is_same_v<T, __half>) TG_MMA("m16n8k16", "f16");
    if constexpr (std::is_same_v<T, __nv_bfloat16>) TG_MMA("m16n8k16", "bf16");
  }
}

#undef TG_MMA

// Adds the products of one chunk of twice eight rows with eight outputs' weights. Tensor Cores
// truncate as they add, which would bias a long sum, so each chunk is summed by itself.
template <typename T>
__device__ void AddChunk(float2& upper_sums, float2& lower_sums, const Parts& upper,
                         const Parts& lower, const Parts& weights) {
  using Correction = std::conditional_t<std::is_same_v<T, float>, __nv_bfloat16, T>;
  float sums[4] = {};
  MultiplyChunk<Correction>(sums, upper.correction, lower.correction, weights.correction);
  MultiplyChunk<T>(sums, upper.main, lower.main, weights.main);
  upper_sums = {upper_sums.x + sums[0], upper_sums.y + sums[1]};
  lower_sums = {lower_sums.x + sums[2], lower_sums.y + sums[3]};
}

}  // namespace tilegraph::kernels::cuda
