#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/product.h"
#include "kernels/cuda/stage.cuh"

// How a warp's strips get from global memory to the Tensor Cores' A operand. A loader warp calls
// Request, which copies a stage's share of the matrix to a Cargo in shared memory. The warp that
// multiplies calls Take once that has arrived, then CellsOf and Forget for each of its tiles.
namespace tilegraph::kernels::cuda {

// The A register number `index`. A set bit becomes 2, which is one bit in float16 and bfloat16.
__device__ inline uint32_t ExpandBits(uint32_t word, int index) {
  return (index < 15 ? word << (14 - index) : word >> 1) & 0x40004000;
}

class BinaryStrips {
 public:
  static constexpr int kStripsPerWarp = Tiles::kTallRows / Tiles::kWindowRows;
  static constexpr int kParts = 1;
  static constexpr int kStagesPerRun = 64;  // see CoarseSums
  static constexpr int kLeastSharedBytes = 0;
  using Cargo = uint32_t[Tiles::kMostBands * Tiles::kTileWords];
  struct Buffer {};

  __device__ static void Request(const DeviceTiles& tiles, const Tiles::Contents& stage,
                                 Cargo& to) {
    const uint32_t* words =
        RowAt(tiles.bitmaps + 4 * Lane(), stage.first_tile, sizeof(uint32_t) * Tiles::kTileWords);
#pragma unroll
    for (int band = 0; band < Tiles::kMostBands; ++band) {
      if ((stage.bands >> band & 1) == 0) continue;
      CopyAsync(SharedAddress(to + band * Tiles::kTileWords + 4 * Lane()), words);
      words += Tiles::kTileWords;
    }
  }

  // What a sum of 1 stands for.
  __device__ static float UnitOf(const DeviceTiles& /*tiles*/) { return 0.5F; }

  __device__ BinaryStrips(Buffer& /*buffer*/, int /*warp*/) {}
  __device__ void StartTask() {}
  __device__ void Forget() {}

  __device__ void Take(const Cargo& cargo) {
#pragma unroll
    for (int i = 0; i < kStripsPerWarp; ++i) {
      words_[i] = cargo[i * Tiles::kStrips * kWarpSize + threadIdx.x];
    }
  }

  __device__ Cells<kParts> CellsOf(int strip) const {
    Cells<kParts> cells{words_[strip]};
#pragma unroll
    for (int i = 0; i < kSteps * kCellRegisters; ++i) {
      cells.parts[0][i / kCellRegisters].at[i % kCellRegisters] = ExpandBits(cells.word, i);
    }
    return cells;
  }

 private:
  uint32_t words_[kStripsPerWarp];
};

// The warp scatters a tile's weights, each split in two, over zeros in shared memory.
template <typename Half>
class WeightedStrips {
  using Parcel = WeightParcel;
  static constexpr int kPartBytes = Parcel::kNoSpot + kPacketBytes;
  static constexpr int kBlocksAtOnce = 4 * kWarpSize;
  static_assert(Parcel::kStrips == Tiles::kStrips);

 public:
  static constexpr int kStripsPerWarp = 1;
  static constexpr int kParts = 2;
  static constexpr int kStagesPerRun = 20;  // as fewer of the sums are exact
  static constexpr int kLeastSharedBytes = kSharedBytesForWeights;
  using Cargo = Parcel::Block[Parcel::kMostBlocks];
  using Buffer = uint4[kParts * kPartBytes / kPacketBytes];

  __device__ static void Request(const DeviceTiles& tiles, const Tiles::Contents& stage,
                                 Cargo& to) {
    const Parcel::Block* from = tiles.parcels + stage.first_block + Lane();
#pragma unroll 1
    for (int first = 0; first < stage.blocks; first += kBlocksAtOnce) {
#pragma unroll
      for (int i = first; i < first + kBlocksAtOnce; i += kWarpSize) {
        if (i + Lane() < stage.blocks) CopyAsync(SharedAddress(to + i + Lane()), from + i);
      }
    }
  }

  __device__ static float UnitOf(const DeviceTiles& tiles) { return tiles.weight_unit; }

  __device__ WeightedStrips(Buffer& buffer, int warp)
      : buffer_(SharedAddress(buffer)), warp_(warp) {}
  __device__ void StartTask() { Clear(); }

  __device__ void Take(const Cargo& cargo) {
    const uint32_t parcel = SharedAddress(cargo);
    const auto label = LoadShared<Parcel::Label>(parcel + warp_ * sizeof(Parcel::Label));
    alone_ = label.alone != 0;
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < label.packets; first += kWarpSize) {
      const int packet = first + Lane();
      uint4 weights{};
      spots_.x = spots_.y = Parcel::kNoSpot * 0x10001;
      if (packet < label.packets) {
        spots_ = LoadShared<uint2>(parcel + label.spots_offset + packet * sizeof(uint2));
        weights = LoadShared<uint4>(parcel + label.weights_offset + packet * kPacketBytes);
      }
      Put(SplitFloats<Half>(weights));
    }
  }

  __device__ Cells<kParts> CellsOf(int /*strip*/) const {
    __syncwarp();
    Cells<kParts> cells;
    ForEachVector([&](uint32_t address, int part, int step) {
      cells.parts[part][step] = LoadShared<CellVector>(address);
    });
    return cells;
  }

  // Leaves zeros again.
  __device__ void Forget() const {
    __syncwarp();
    if (alone_) return Put({});
    Clear();
  }

 private:
  // Calls visit(address, part, step) for each of this thread's vectors in the buffer.
  template <typename Visit>
  __device__ void ForEachVector(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kParts * kSteps; ++i) {
      const int part = i % kParts, step = i / kParts;
      visit(buffer_ + part * kPartBytes + (step * kWarpSize + Lane()) * kPacketBytes, part, step);
    }
  }

  __device__ void Clear() const {
    ForEachVector([](uint32_t address, int, int) { StoreShared(address, uint4{}); });
  }

  __device__ void Put(uint4 split_weights) const {
    const auto weights = BitCast<Lanes<uint32_t, Parcel::kPacketWeights>>(split_weights);
#pragma unroll
    for (int i = 0; i < Parcel::kPacketWeights; ++i) {
      const uint32_t at = buffer_ + ((i < 2 ? spots_.x : spots_.y) >> i % 2 * 16 & 0xFFFF);
      StoreShared<uint16_t>(at, weights.at[i]);
      StoreShared<uint16_t>(at + kPartBytes, weights.at[i] >> 16);
    }
  }

  const uint32_t buffer_;
  const int warp_;
  uint2 spots_{};  // of the last packet that this thread took
  bool alone_;
};

}  // namespace tilegraph::kernels::cuda
