#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/product.h"
#include "kernels/cuda/stage.cuh"

// How a warp turns its strip of each tile into the Tensor Cores' A operand. A thread's cells of one
// step are four registers for each of the parts that add up to them, and the sums count in a unit.
namespace tilegraph::kernels::cuda {

inline constexpr int kCellRegisters = Tiles::BitOf(0, kStepColumns);

// The A register number `index`. A set bit becomes 2, which is one bit in float16 and bfloat16.
__device__ inline uint32_t ExpandBits(uint32_t word, int index) {
  return (index < 15 ? word << (14 - index) : word >> 1) & 0x40004000;
}

class BinaryStrip {
 public:
  static constexpr bool kWeighted = false;
  struct Buffer {};
  struct Cells {
    uint32_t word;
    uint32_t parts[1][kCellRegisters];
  };

  __device__ BinaryStrip(const DeviceTiles& /*tiles*/, const Tiles::Strip& /*strip*/,
                         Buffer& /*buffer*/) {}
  __device__ static float unit() { return 0.5F; }
  __device__ void Advance(uint32_t word) { word_ = word; }

  __device__ Cells CellsOf(int step) const {
    Cells cells{word_};
#pragma unroll
    for (int i = 0; i < kCellRegisters; ++i) {
      cells.parts[0][i] = ExpandBits(word_, step * kCellRegisters + i);
    }
    return cells;
  }

 private:
  uint32_t word_;
};

// The warp reads a tile's weights in whole lines, and each thread takes its own from shared memory.
template <typename Half>
class WeightedStrip {
  static constexpr int kMostPackets = kWarpSize * Tiles::PlacesFor(32) / Tiles::kPacketWeights;
  static constexpr int kLinePackets = 128 / kPacketBytes;
  static constexpr int kPacketsAhead = kWarpSize * kLinePackets;  // that L2 is asked for

 public:
  static constexpr bool kWeighted = true;
  using Buffer = uint4[kMostPackets + 1];  // the last one stays zero
  struct Cells {
    uint32_t parts[2][kCellRegisters];
  };

  __device__ WeightedStrip(const DeviceTiles& tiles, const Tiles::Strip& strip, Buffer& buffer)
      : tiles_(tiles), buffer_(buffer), next_(strip.first_packet), first_packet_(Load(Lane())) {
    Prefetch(Lane() * kLinePackets);
    if (Lane() == 0) buffer_[kMostPackets] = {};
  }

  __device__ float unit() const { return tiles_.weight_unit; }

  // All of the warp must have finished with the tile before.
  __device__ void Advance(uint32_t word) {
    const uint32_t places = Tiles::PlacesFor(__popc(word));
    uint32_t end = places;
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const uint32_t before = __shfl_up_sync(kWholeWarp, end, distance);
      if (Lane() >= distance) end += before;
    }
    Receive((__shfl_sync(kWholeWarp, end, kWarpSize - 1) + Tiles::kPacketWeights - 1) /
            Tiles::kPacketWeights);
    word_ = word;
    own_ = SharedAddress(buffer_) + 4 * (end - places);
  }

  __device__ Cells CellsOf(int step) const {
    uint32_t weights[2][kCellRegisters];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int first_bit = Tiles::BitOf(0, step * kStepColumns + side);
      uint32_t next = own_ + 4 * __popc(word_ & ((1U << first_bit) - 1));
#pragma unroll
      for (int i = 0; i < kCellRegisters; ++i) {
        // A clear bit loads the zero. Loads under a predicate would share one address register,
        // and so wait for each other.
        asm volatile(
            "{ .reg .pred set; .reg .b32 from; setp.ne.u32 set, %2, 0; selp.b32 from, %1, %3, set;"
            " ld.shared.b32 %0, [from]; @set add.u32 %1, %1, 4; }"
            : "=r"(weights[side][i]), "+r"(next)
            : "r"(word_ & 1U << (first_bit + i)), "r"(SharedAddress(buffer_ + kMostPackets))
            : "memory");
      }
    }
    Cells cells;
#pragma unroll
    for (int i = 0; i < kCellRegisters; ++i) {
      cells.parts[0][i] = __byte_perm(weights[0][i], weights[1][i], 0x5410);
      cells.parts[1][i] = __byte_perm(weights[0][i], weights[1][i], 0x7632);
    }
    return cells;
  }

 private:
  __device__ static int Lane() { return threadIdx.x % kWarpSize; }
  __device__ const uint4* At(int packet) const {
    return RowAt(reinterpret_cast<const uint4*>(tiles_.weights), next_ + packet, kPacketBytes);
  }
  __device__ uint4 Load(int packet) const { return __ldg(At(packet)); }
  __device__ void Prefetch(int packet) const {
    if (next_ + packet < tiles_.weight_packets) PrefetchLine(At(packet));
  }

  // Moves the next tile's weights to the buffer, each split in two.
  __device__ void Receive(int packets) {
    constexpr int kInFlight = 2;
    if (Lane() < packets) buffer_[Lane()] = SplitFloats<Half>(first_packet_);
#pragma unroll 1
    for (int first = kWarpSize + Lane(); first < packets; first += kInFlight * kWarpSize) {
      uint4 loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        loaded[i] = LoadPacketUnlessNegative(packets - 1 - first - i * kWarpSize,
                                             At(first) + i * kWarpSize);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kWarpSize < packets)
          buffer_[first + i * kWarpSize] = SplitFloats<Half>(loaded[i]);
      }
    }
    if (Lane() * kLinePackets < packets) Prefetch(kPacketsAhead + Lane() * kLinePackets);
    next_ += packets;
    first_packet_ = Load(Lane());
    __syncwarp();
  }

  const DeviceTiles& tiles_;
  Buffer& buffer_;
  uint32_t word_;
  uint32_t own_;        // the address of the word's first weight
  int32_t next_;        // packet of the stream
  uint4 first_packet_;  // this thread's of the next tile
};

}  // namespace tilegraph::kernels::cuda
