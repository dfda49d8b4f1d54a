#pragma once

#include "kernels/cuda/coarse_sums.cuh"
#include "kernels/cuda/stage_ring.cuh"
#include "kernels/cuda/tile_writer.cuh"

namespace tilegraph::kernels::cuda {

// A warp that multiplies its strips of the stages in a ring, task after task.
template <typename T, typename Mma, typename Strips>
struct Multiplier {
  static constexpr int kStrips = Strips::kStripsPerWarp;
  using Writer = TileWriter<T, Mma::Layout::kPackets * kPacketBytes>;
  using Coarse = CoarseSums<T, Mma, kStrips>;

  union Memory {
    struct {
      typename Strips::Buffer buffer;
      typename Coarse::Memory coarse;
    } summing;
    typename Writer::Staging results;
  };

  // A lone warp takes some ten cycles over each branch or step of arithmetic, and the Tensor Cores
  // finish a tile in 256. So the loop over stages does nothing that can be done outside it.
  template <typename Ring>
  __device__ static void Run(Ring& ring, Memory& memory, int warp, const Product& product,
                             const DeviceTiles& tiles) {
    constexpr int kBandsAtOnce = Tiles::kWindowRows / Tiles::kBandRows;
    const uint32_t first_band = 1U << warp * Tiles::kStripRows / Tiles::kBandRows;
    Strips strips(memory.summing.buffer, warp);
    typename Ring::Slot slot;
    ring.ready.Await(slot);
    while (true) {
      const StageTag tag = ring.tags[slot.place];
      if (tag.stages == 0) return;
      Writer writer(product, tiles, {tag.task, tag.slice});
      Mma mma[kStrips];
      Coarse coarse(memory.summing.coarse);
      uint32_t bands = tag.bands;
      strips.StartTask();
      strips.Take(ring.cargo[slot.place]);
      // In runs of stages, between which the sums' leading bits move out.
      for (int left = tag.stages;; coarse.Move(mma)) {
        const int after_run = max(left - Strips::kStagesPerRun, 0);
        if (after_run == 0) writer.RequestTerms();
#pragma unroll 1
        do {
#pragma unroll
          for (int s = 0; s < kStrips; ++s) {
            if ((bands & first_band << s * kBandsAtOnce) == 0) continue;
            mma[s].Multiply(SharedAddress(ring.x[slot.place]), strips.CellsOf(s));
            strips.Forget();
          }
          // The Tensor Cores work while the next stage is looked at.
          const auto done = slot;
          slot.Advance();
          ring.ready.Await(slot);
          bands = ring.tags[slot.place].bands;
          --left;
          // The next task's weights would lie where this one's results go. Bits can do no harm.
          if (Strips::kParts == 1 || left > 0) strips.Take(ring.cargo[slot.place]);
          Mma::AwaitSums(mma);
          ring.emptied.Arrive(done);
        } while (left > after_run);
        if (left == 0) break;
      }
      coarse.Return(mma);
      writer.Write(mma, Strips::UnitOf(tiles), memory.results);
    }
  }
};

}  // namespace tilegraph::kernels::cuda
