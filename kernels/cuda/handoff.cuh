#pragma once

#include <cuda/barrier>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/shared_memory.cuh"

// How warps pass the places of a ring in shared memory to each other, without stopping the block.
namespace tilegraph::kernels::cuda {

// A place in a ring, and whether an odd number of laps came before.
template <int kPlaces>
struct Turn {
  int place = 0;
  uint32_t lap = 0;

  __device__ void Advance(int places = 1) {
    place += places;
    if (place >= kPlaces) place -= kPlaces, lap ^= 1;
  }
  __device__ Turn LapBefore() const { return {place, lap ^ 1}; }
};

// An event that each place goes through on every lap, once kWarps warps have arrived. It counts as
// having happened on the lap before the first. With kCopies, it also waits for the copies that
// those warps have started. Whole warps call these functions.
template <int kPlaces, int kWarps, bool kCopies = false>
class Handoff {
  static constexpr bool kThreadsArrive = kCopies && kCompiledCapability >= 80;

 public:
  // Setting up a place takes a while, so the block's kBlockWarps warps share that.
  template <int kBlockWarps>
  __device__ void SetUp(int warp) {
#pragma unroll
    for (int first = 0; first < kPlaces; first += kBlockWarps) {
      // Not Lane(), which the compiler would then keep in a register for all that follows.
      if (threadIdx.x != warp * kWarpSize || first + warp >= kPlaces) continue;
      init(&barriers_[first + warp], kWarps * (kThreadsArrive ? 1 + kWarpSize : 1));
    }
  }

  __device__ void Arrive(Turn<kPlaces> turn) {
    if constexpr (kThreadsArrive) {
      asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(AddressOf(turn))
                   : "memory");
    }
    __syncwarp();
    if (Lane() > 0) return;
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(AddressOf(turn)) : "memory");
#else
    static_cast<void>(barriers_[turn.place].arrive());
#endif
  }

  __device__ void Await(Turn<kPlaces> turn) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
        " @!done bra again; }" ::"r"(AddressOf(turn)),
        "r"(turn.lap)
        : "memory");
#else
    barriers_[turn.place].wait_parity(turn.lap != 0);
    __syncwarp();
#endif
  }

 private:
  __device__ uint32_t AddressOf(Turn<kPlaces> turn) const {
    return SharedAddress(&barriers_[turn.place]);
  }

  ::cuda::barrier<::cuda::thread_scope_block> barriers_[kPlaces];
};

}  // namespace tilegraph::kernels::cuda
