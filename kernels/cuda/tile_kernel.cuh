#pragma once

#include "kernels/cuda/multiplier.cuh"
#include "kernels/cuda/stage_ring.cuh"
#include "kernels/cuda/strip.cuh"

// The Tensor Core kernel, written once for all families. Each multiprocessor runs one block, whose
// first half multiplies while the second fills the ring. A family supplies Mma<T, kSliceBytes>, in
// the shape of RowPairSums.
namespace tilegraph::kernels::cuda {

template <typename T>
using OperandOf = std::conditional_t<std::is_same_v<T, float>, __nv_bfloat16, T>;

inline constexpr int kFirstLoader = Tiles::kStrips;
inline constexpr int kFirstReadier = kFirstLoader + kTeams;
inline constexpr int kLister = kFirstReadier + kTeams * kReadiersPerTeam;
inline constexpr int kTileWarps = 2 * Tiles::kStrips;
static_assert(kLister < kTileWarps);

// What one variant of the kernel is made of.
template <template <typename, int> typename Instruction, typename Element, int kSliceBytes,
          typename Strips>
struct TileVariant {
  using T = Element;
  using Mma = Instruction<OperandOf<T>, kSliceBytes>;
  using Warp = Multiplier<T, Mma, Strips>;

  template <int kSlots>
  struct SharedWith {
    StageRing<kSliceBytes, Strips, kSlots> ring;
    typename Warp::Memory own[Tiles::kStrips];
  };
  // The ring gets the shared memory that the card is sure to have.
  template <int kSlots>
  static auto Deepest() {
    if constexpr (sizeof(SharedWith<kSlots>) >
                  std::max(Mma::kSharedBytes, Strips::kLeastSharedBytes)) {
      return Deepest<kSlots - kTeams>();
    } else {
      static_assert(kSlots > kTeams, "a multiplier waits for one stage while it holds another");
      return std::type_identity<SharedWith<kSlots>>();
    }
  }
  using Shared = typename decltype(Deepest<16>())::type;
};

// With `split`, float32 is as the caller gave it, and is split on its way through shared memory.
template <typename Variant>
__global__ void __launch_bounds__(kTileWarps* kWarpSize, 1)
    TileKernel(const __grid_constant__ Product product, const __grid_constant__ DeviceTiles tiles,
               const __grid_constant__ Source source, const __grid_constant__ TileJobs jobs,
               bool split) {
  using T = typename Variant::T;
  using Mma = typename Variant::Mma;
  if constexpr (Mma::kCompiled) {
    extern __shared__ __align__(1024) char memory[];  // NOLINT: sized at the launch
    auto& [ring, own] = *reinterpret_cast<typename Variant::Shared*>(memory);
    const int warp = Uniform(threadIdx.x / kWarpSize);
    if (tiles.jobs_taken == nullptr) PrefetchStages(tiles);
    ring.template SetUp<kTileWarps>(warp);
    if (warp < kFirstLoader) {
      Mma::TakeRegisters();
      AwaitEarlierKernels();
      Variant::Warp::Run(ring, own[warp], warp, product, tiles);
    } else {
      Mma::YieldRegisters();
      if (warp < kFirstReadier) {
        AwaitEarlierKernels();
        LoadStages(ring, warp - kFirstLoader, tiles, source, product.padded_width * sizeof(T));
      } else if (warp < kLister) {
        const int readier = warp - kFirstReadier;
        ReadyStages<Mma>(ring, readier % kTeams, readier / kTeams,
                         std::is_same_v<T, float> && split);
      } else if (warp == kLister) {
        ListStages(ring, tiles, jobs);
      }
    }
  } else {
    __trap();
  }
}

}  // namespace tilegraph::kernels::cuda
