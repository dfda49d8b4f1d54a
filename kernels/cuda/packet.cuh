#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>
#include <type_traits>

#include "kernels/format/spmm_args.h"

// A packet is the 16 bytes of one row that a thread loads, sums and stores as a unit.
namespace tilegraph::kernels::cuda {

template <typename T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <typename T>
inline constexpr int kPacketSize = kPacketBytes / sizeof(T);

template <typename To, typename From>
__device__ inline To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

template <typename Element, int kSize>
struct alignas(kPacketBytes) Lanes {
  Element at[kSize];

  __device__ static Lanes All(Element value) {
    Lanes lanes;
#pragma unroll
    for (int i = 0; i < kSize; ++i) lanes.at[i] = value;
    return lanes;
  }
};

// A packet's elements, widened.
template <typename T>
using Sums = Lanes<SumOf<T>, kPacketSize<T>>;

// Calls function(unit), with the widest integer type that rows of `row_bytes` are aligned to.
template <typename T, typename Function>
__device__ inline auto WithWidestUnit(uint32_t row_bytes, Function function) {
  if (sizeof(T) == 8 || row_bytes % 8 == 0) return function(uint2{});
  if (sizeof(T) == 4 || row_bytes % 4 == 0) return function(uint32_t{});
  return function(uint16_t{});
}

// The first `bytes` at `from`, which is aligned only to Unit, and zeros after them.
template <typename Unit>
__device__ inline uint4 LoadUnits(const void* from, int bytes) {
  Lanes<Unit, kPacketBytes / sizeof(Unit)> units;
#pragma unroll
  for (int i = 0; i < kPacketBytes / sizeof(Unit); ++i) {
    units.at[i] =
        i * int{sizeof(Unit)} < bytes ? __ldg(static_cast<const Unit*>(from) + i) : Unit{};
  }
  return BitCast<uint4>(units);
}

template <typename Unit>
__device__ inline void StoreUnits(void* to, int bytes, uint4 packet) {
  const auto units = BitCast<Lanes<Unit, kPacketBytes / sizeof(Unit)>>(packet);
#pragma unroll
  for (int i = 0; i < kPacketBytes / sizeof(Unit); ++i) {
    if (i * int{sizeof(Unit)} < bytes) static_cast<Unit*>(to)[i] = units.at[i];
  }
}

// The packet at element `feature` of a row of `width`, with zeros past its end.
template <typename T>
__device__ inline uint4 LoadPacket(const T* row, int feature, int width) {
  if (width % kPacketSize<T> == 0) return __ldg(reinterpret_cast<const uint4*>(row + feature));
  return WithWidestUnit<T>(width * sizeof(T), [&]<typename Unit>(Unit) {
    return LoadUnits<Unit>(row + feature, (width - feature) * sizeof(T));
  });
}

// An aligned packet, or zeros. Written in C++, the load waits for a move into the same registers.
__device__ inline uint4 LoadPacketUnlessNegative(int32_t index, const void* from) {
  uint4 packet{};
  asm volatile(
      "{ .reg .pred p; setp.ge.s32 p, %5, 0; @p ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(packet.x), "+r"(packet.y), "+r"(packet.z), "+r"(packet.w)
      : "l"(from), "r"(index));
  return packet;
}

// The same, and its line is the first to leave L2.
__device__ inline uint4 LoadLastUseUnlessNegative(int32_t index, const void* from) {
#if __CUDA_ARCH__ >= 800
  uint4 packet{};
  asm volatile(
      "{ .reg .pred p; .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
      " setp.ge.s32 p, %5, 0; @p ld.global.nc.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], "
      "policy; }"
      : "+r"(packet.x), "+r"(packet.y), "+r"(packet.z), "+r"(packet.w)
      : "l"(from), "r"(index));
  return packet;
#else
  return LoadPacketUnlessNegative(index, from);
#endif
}

// For what this kernel will not read again, so that it is the first to leave the caches.
__device__ inline void StorePacketOnce(void* to, uint4 packet) {
  asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(packet.x),
               "r"(packet.y), "r"(packet.z), "r"(packet.w));
}

inline constexpr int kPrefetchBytes = 64;  // that one request brings into L2
__device__ inline void PrefetchLine(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The same value, which the compiler then keeps in a register instead of working it out again.
__device__ inline uint32_t Pinned(uint32_t value) { return __shfl_xor_sync(0xFFFFFFFF, value, 0); }
template <typename T>
__device__ inline T* Pinned(T* pointer) {
  asm volatile("" : "+l"(pointer));
  return pointer;
}

// In one instruction, and right past 2^32 bytes.
template <typename T>
__device__ inline T* RowAt(T* first, uint32_t row, uint32_t row_bytes) {
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  return reinterpret_cast<T*>(reinterpret_cast<Byte*>(first) + uint64_t{row} * row_bytes);
}

template <typename T>
__device__ inline Sums<T> Widen(uint4 packet) {
  if constexpr (sizeof(T) > 2) {
    return BitCast<Sums<T>>(packet);
  } else {
    const auto words = BitCast<Lanes<uint32_t, 4>>(packet);
    Lanes<float2, 4> pairs;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t word = words.at[i];
      pairs.at[i] = std::is_same_v<T, __half>
                        ? __half22float2(BitCast<__half2>(word))
                        : float2{__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000)};
    }
    return BitCast<Sums<T>>(pairs);
  }
}

template <typename T>
__device__ inline uint4 Narrow(const Sums<T>& sums) {
  if constexpr (sizeof(T) > 2) {
    return BitCast<uint4>(sums);
  } else {
    Lanes<uint32_t, 4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 pair{sums.at[2 * i], sums.at[2 * i + 1]};
      words.at[i] = std::is_same_v<T, __half> ? BitCast<uint32_t>(__float22half2_rn(pair))
                                              : BitCast<uint32_t>(__float22bfloat162_rn(pair));
    }
    return BitCast<uint4>(words);
  }
}

// Turns each float32 into two 16-bit numbers that add up to it, in the same four bytes: to 17 bits
// in bfloat16. Tensor Cores then see a row of twice the width.
template <typename Half = __nv_bfloat16>
__device__ inline uint4 SplitFloats(uint4 packet) {
  const auto split = [](uint32_t bits) {
    const float value = __uint_as_float(bits);
    if constexpr (std::is_same_v<Half, __half>) {
      return BitCast<uint32_t>(__floats2half2_rn(value - __half2float(__float2half(value)), value));
    } else {
      const float high = BitCast<float>(__floats2bfloat162_rn(0, value));
      return BitCast<uint32_t>(__floats2bfloat162_rn(value - high, value));
    }
  };
  return {split(packet.x), split(packet.y), split(packet.z), split(packet.w)};
}

// As in PyTorch, a NaN wins.
template <typename Sum>
__device__ inline Sum Largest(Sum a, Sum b) {
  return b > a || b != b ? b : a;
}

}  // namespace tilegraph::kernels::cuda
