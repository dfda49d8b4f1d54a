#pragma once

#include <cstdint>

#include "kernels/cuda/packet.cuh"
#include "kernels/format/tiles.h"

// What all families of the tile kernel share: a stage in shared memory, and the way there.
namespace tilegraph::kernels::cuda {

inline constexpr int kWarpRows = 16;
inline constexpr int kTileThreads = Tiles::kWindowRows / kWarpRows * 32;

#ifdef __CUDA_ARCH__
inline constexpr int kCompiledCapability = __CUDA_ARCH__ / 10;
#else
inline constexpr int kCompiledCapability = 0;
#endif

// One slice of a stage's 64 rows of X. It lies in panels at most 128 bytes wide, whose packets are
// permuted as wgmma expects, which also spreads them over the banks for every other reader.
template <int kSliceBytes>
struct StageLayout {
  static constexpr int kPackets = kSliceBytes / kPacketBytes;  // in one row
  static constexpr int kPanelRowBytes = kSliceBytes < 128 ? kSliceBytes : 128;
  static constexpr int kPanelPackets = kPanelRowBytes / kPacketBytes;
  static constexpr int kPanelBytes = kPanelRowBytes * Tiles::kStageColumns;
  static constexpr int kBytes = kSliceBytes * Tiles::kStageColumns;

  __device__ static int OffsetOf(uint32_t row, uint32_t packet) {
    const uint32_t start = row * kPanelRowBytes;
    return packet / kPanelPackets * kPanelBytes + start +
           (packet ^ start / 128) % kPanelPackets * kPacketBytes;
  }
};

// A set bit becomes 2, whose pattern is one bit and the same in float16 and bfloat16.
inline constexpr float kTileOne = 2;

// The thread's A register number `index`, from its word of a tile.
__device__ inline uint32_t ExpandBits(uint32_t word, int index) {
  return (index < 15 ? word << (14 - index) : word >> 1) & 0x40004000;
}

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

// Starts the copy of a packet from global to shared memory. Before Ampere it is done on return.
__device__ inline void CopyAsync(char* to, const char* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(SharedAddress(to)), "l"(from));
#else
  *reinterpret_cast<uint4*>(to) = __ldg(reinterpret_cast<const uint4*>(from));
#endif
}

__device__ inline void CloseCopyGroup() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups of copies but the last kPending.
template <int kPending>
__device__ inline void AwaitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// The two steps that only an asynchronous instruction needs.
struct SynchronousMma {
  __device__ static void PublishStage() {}  // before the barrier that ends a stage's arrival
  __device__ void AwaitProduct() {}
};

// The sums of a warp's 16 rows, as mma.m16n8 and wgmma lay them out. A family adds
// Multiply(stage, word), which adds one tile's product to them.
template <int kSliceBytes>
struct RowPairSums : SynchronousMma {
  using Layout = StageLayout<kSliceBytes>;
  float sums[Layout::kPackets][4] = {};

  // Calls visit(row, column, sum, sum of the next column) for all that this thread holds.
  template <typename Visit>
  __device__ void ForEachPair(Visit visit) const {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int packet = 0; packet < Layout::kPackets; ++packet) {
      visit(lane / 4, packet * 8 + lane % 4 * 2, sums[packet][0], sums[packet][1]);
      visit(lane / 4 + 8, packet * 8 + lane % 4 * 2, sums[packet][2], sums[packet][3]);
    }
  }

  // Calls multiply(four sums, eight A registers, four B registers) for each 16 × 8 × 32 block.
  template <typename Multiply>
  __device__ void ForEachBlock(const char* stage, uint32_t word, Multiply multiply) {
#pragma unroll
    for (int first = 0; first < Tiles::kStageColumns; first += 32) {
      uint32_t a[8], b[4];
#pragma unroll
      for (int i = 0; i < 8; ++i) a[i] = ExpandBits(word, Tiles::BitOf(0, first) + i);
#pragma unroll
      for (int packet = 0; packet < Layout::kPackets; ++packet) {
        asm volatile(
            "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
            : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
            : "r"(SharedAddress(stage + Layout::OffsetOf(first + threadIdx.x % 32, packet)))
            : "memory");
        multiply(sums[packet], a, b);
      }
    }
  }
};

}  // namespace tilegraph::kernels::cuda
