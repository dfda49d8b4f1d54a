#pragma once

#include <cstdint>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/packet.cuh"
#include "kernels/cuda/shared_memory.cuh"
#include "kernels/format/tiles.h"

// What all families of the tile kernel share: a stage in shared memory.
namespace tilegraph::kernels::cuda {

inline constexpr int kStepColumns = 16;
inline constexpr int kSteps = Tiles::kStageColumns / kStepColumns;  // that multiply a tile
inline constexpr int kCellRegisters = Tiles::BitOf(0, kStepColumns);

// A thread's share of a tile: the A registers of each step, for each part that adds up to it.
using CellVector = Lanes<uint32_t, kCellRegisters>;
template <int kParts>
struct Cells {
  uint32_t word;  // of the bitmap, if the tile is binary
  CellVector parts[kParts][kSteps];
};

// One slice of a stage's 64 rows of X. It lies in panels at most 128 bytes wide, whose packets are
// permuted as wgmma expects, which also spreads them over the banks for every other reader.
template <int kSliceBytes>
struct StageLayout {
  static constexpr int kPackets = kSliceBytes / kPacketBytes;  // in one row
  static constexpr int kPanelRowBytes = kSliceBytes < 128 ? kSliceBytes : 128;
  static constexpr int kPanelPackets = kPanelRowBytes / kPacketBytes;
  static constexpr int kPanels = kSliceBytes / kPanelRowBytes;
  static constexpr int kPanelBytes = kPanelRowBytes * Tiles::kStageColumns;
  static constexpr int kBytes = kSliceBytes * Tiles::kStageColumns;

  __device__ static int OffsetOf(uint32_t row, uint32_t packet) {
    const uint32_t start = row * kPanelRowBytes;
    return packet / kPanelPackets * kPanelBytes + start +
           (packet ^ start / 128) % kPanelPackets * kPacketBytes;
  }
};

// What only Hopper needs or has.
struct SynchronousMma {
  __device__ static void PublishStage() {}  // between a stage's arrival and its use
  template <typename Mma, int kCount>
  __device__ static void AwaitSums(Mma (& /*all*/)[kCount]) {}
  // Between the warps that multiply and the others.
  __device__ static void TakeRegisters() {}
  __device__ static void YieldRegisters() {}
};

// The sums of a warp's 16 rows, as mma.m16n8 and wgmma lay them out. A family adds
// Multiply(stage, cells), which adds one tile's product to them.
template <int kSliceBytes>
struct RowPairSums : SynchronousMma {
  using Layout = StageLayout<kSliceBytes>;
  float sums[Layout::kPackets][4] = {};

  // Calls visit(row, column, sum, sum of the next column) for all that this thread holds.
  template <typename Visit>
  __device__ void ForEachPair(Visit visit) const {
    const int lane = Lane();
#pragma unroll
    for (int packet = 0; packet < Layout::kPackets; ++packet) {
      visit(lane / 4, packet * 8 + lane % 4 * 2, sums[packet][0], sums[packet][1]);
      visit(lane / 4 + 8, packet * 8 + lane % 4 * 2, sums[packet][2], sums[packet][3]);
    }
  }

  // Calls multiply(four sums, four A registers, two B registers) for each 16 × 8 × 16 block.
  template <int kParts, typename Multiply>
  __device__ void ForEachBlock(uint32_t stage, const Cells<kParts>& cells, Multiply multiply) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int row = step * kStepColumns + threadIdx.x % 16, second = threadIdx.x / 16 % 2;
#pragma unroll
      for (int packet = 0; packet < Layout::kPackets; packet += 2) {
        uint32_t b[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                     : "r"(stage + Layout::OffsetOf(row, packet + second))
                     : "memory");
#pragma unroll
        for (const auto& part : cells.parts) {
          multiply(sums[packet], part[step].at, b);
          multiply(sums[packet + 1], part[step].at, b + 2);
        }
      }
    }
  }
};

}  // namespace tilegraph::kernels::cuda
