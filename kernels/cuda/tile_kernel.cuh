#pragma once

#include "kernels/cuda/stage_ring.cuh"
#include "kernels/cuda/strip.cuh"
#include "kernels/cuda/tile_writer.cuh"

// The Tensor Core kernel, written once for all families. A block takes one task on one slice of
// the width, and each of its warps a strip. A family supplies Mma<T, kSliceBytes>, in the shape of
// RowPairSums.
namespace tilegraph::kernels::cuda {

template <typename T>
using OperandOf = std::conditional_t<std::is_same_v<T, float>, __nv_bfloat16, T>;

// What one variant of the kernel is made of.
template <template <typename, int> typename Instruction, typename Element, int kSliceBytes,
          typename StripReader>
struct TileVariant {
  using T = Element;
  using Mma = Instruction<OperandOf<T>, kSliceBytes>;
  using Strip = StripReader;
  using Writer = TileWriter<T, kSliceBytes>;
  static constexpr int kMultipliers = Tiles::kStrips * kWarpSize;

  // A stage takes at least as long as one warp's instructions for it. So four further warps fill
  // the ring, and the others only multiply. The widest slice has no registers for those, and the
  // narrowest does better with a third block.
  static constexpr bool kDivided = Mma::kAsynchronous && !Strip::kWeighted && kSliceBytes == 128;
  static constexpr int kFillers = kDivided ? 4 * kWarpSize : kMultipliers;
  static constexpr int kThreads = kMultipliers + (kDivided ? kFillers : 0);
  static constexpr int kResident = kSliceBytes == 256 || Strip::kWeighted || kDivided ? 2 : 3;

  // Only Hopper has the memory for a deep ring, and weights take that.
  static constexpr int kDepth = Mma::kAsynchronous && !Strip::kWeighted ? 6 : 4;
  // One slot is being multiplied, and with wgmma the one before may still be.
  static constexpr int kAhead = kDepth - (Mma::kAsynchronous ? 2 : 1);
  using Ring = StageRing<kSliceBytes, kDepth>;

  union Shared {
    struct {
      Ring ring;
      typename Strip::Buffer strips[Tiles::kStrips];
    } operands;
    typename Writer::Staging results[Tiles::kStrips];
  };
};

// One thread's part in multiplying a strip, stage after stage.
template <typename Variant>
class Multiplier {
 public:
  __device__ Multiplier(const Product& product, const DeviceTiles& tiles, BlockPlace place,
                        typename Variant::Shared& shared)
      : shared_(shared),
        writer_(product, tiles, tiles.tasks[place.part], place),
        cursor_(tiles.StripOf(place.part, Warp() * Tiles::kStripRows)),
        strip_(tiles, tiles.StripOf(place.part, Warp() * Tiles::kStripRows),
               shared.operands.strips[Warp()]),
        slot_(shared.operands.ring, 0) {
    AwaitEarlierKernels();
    writer_.PrefetchTerms();
  }

  // On return, the stage before is no longer read.
  __device__ void Advance(int stage) {
    const uint32_t word = LoadShared<uint32_t>(slot_.words() + 4 * threadIdx.x);
    if (__any_sync(kWholeWarp, cursor_.HasTile(stage))) {
      if (!Variant::kDivided) Variant::Mma::PublishStage();
      strip_.Advance(word);
#pragma unroll
      for (int step = 0; step < Tiles::kStageColumns / kStepColumns; ++step) {
        mma_.template AwaitSteps<1>();  // one step runs while the cells of the next are made
        mma_.Multiply(slot_.x(), step, strip_.CellsOf(step));
      }
    } else {
      mma_.template AwaitSteps<0>();
    }
    slot_.Advance();
  }

  __device__ void Finish() {
    mma_.template AwaitSteps<0>();
    AwaitThreads<1, Variant::kMultipliers>();  // the results take the ring's place
    writer_.Write(mma_, strip_.unit(), shared_.results[Warp()]);
  }

 private:
  __device__ static int Warp() { return threadIdx.x / kWarpSize; }

  typename Variant::Shared& shared_;
  const typename Variant::Writer writer_;
  TileCursor cursor_;
  typename Variant::Strip strip_;
  typename Variant::Ring::Slot slot_;
  typename Variant::Mma mma_;
};

// kSplit: X is float32 as the caller gave it, and is split on its way through shared memory.
template <typename Variant, bool kSplit>
__global__ void __launch_bounds__(Variant::kThreads, Variant::kResident)
    TileKernel(const __grid_constant__ Product product, const __grid_constant__ DeviceTiles tiles,
               const __grid_constant__ Source source, const TileLaunch launch, int slices) {
  using Mma = typename Variant::Mma;
  if constexpr (Mma::kCompiled) {
    extern __shared__ __align__(1024) char memory[];  // NOLINT: sized at the launch
    auto& shared = *reinterpret_cast<typename Variant::Shared*>(memory);
    const BlockPlace place = PlaceOfBlock(tiles.task_count, slices, launch.slice_by_slice);
    const int stages = Uniform(tiles.tasks[place.part].stages);
    const auto start_filling = [&] {
      return RingFiller<typename Variant::Ring, Variant::kFillers, Variant::kAhead, kSplit>(
          shared.operands.ring, tiles, place, source,
          product.padded_width * sizeof(typename Variant::T) - kPacketBytes);
    };
    constexpr auto await_stage = AwaitThreads<0, Variant::kThreads>;
    if constexpr (!Variant::kDivided) {
      auto filler = start_filling();
      Multiplier<Variant> multiplier(product, tiles, place, shared);
#pragma unroll 1
      for (int stage = 0; stage < stages; ++stage) {
        await_stage();
        multiplier.Advance(stage);
        filler.Advance(stage);
      }
      multiplier.Finish();
    } else if (Uniform(threadIdx.x) >= Variant::kMultipliers) {
      auto filler = start_filling();
#pragma unroll 1
      for (int stage = 0; stage < stages; ++stage) {
        Mma::PublishStage();
        await_stage();
        filler.Advance(stage);
      }
    } else {
      Multiplier<Variant> multiplier(product, tiles, place, shared);
#pragma unroll 1
      for (int stage = 0; stage < stages; ++stage) {
        await_stage();
        multiplier.Advance(stage);
      }
      multiplier.Finish();
    }
  } else {
    __trap();
  }
}

}  // namespace tilegraph::kernels::cuda
