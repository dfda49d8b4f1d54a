#pragma once

#include <algorithm>

#include "kernels/cuda/stage_ring.cuh"
#include "kernels/cuda/tile_writer.cuh"
#include "kernels/format/arithmetic.h"

// The Tensor Core kernel, written once for all families. A block takes one task on one slice of
// the width, and each of its eight warps 16 rows. A family supplies Mma<T, kSliceBytes>, in the
// shape of RowPairSums.
namespace tilegraph::kernels::cuda {

// kSplit: X is float32 as the caller gave it, and is split on its way through shared memory.
template <typename Mma, typename T, int kSliceBytes, bool kSplit>
__global__ void __launch_bounds__(kTileThreads, kSliceBytes == 256 ? 2 : 3)
    TileKernel(const __grid_constant__ Product product, const __grid_constant__ DeviceTiles tiles,
               const Source source, const TileLaunch launch, int slices) {
  using Ring = StageRing<kSliceBytes>;
  using Writer = TileWriter<T, kSliceBytes>;
  if constexpr (Mma::kCompiled) {
    extern __shared__ __align__(1024) char shared[];  // NOLINT: sized at the launch
    const BlockPlace place = PlaceOfBlock(tiles.task_count, slices, launch.slice_by_slice);
    const Tiles::Task task = tiles.tasks[place.part];
    const Writer writer(product, tiles, task, place);
    Ring ring(*reinterpret_cast<typename Ring::Buffers*>(shared), tiles, task, source, place.slice,
              product.padded_width * sizeof(T) - kPacketBytes);
    writer.PrefetchTerms();
    const int half = Uniform(threadIdx.x / Tiles::kTileWords);
    const int first_tiled = half == 0 ? 0 : task.lower_begin;
    const int end_tiled = half == 0 ? task.upper_end : task.stages;
    Mma mma;
    ring.template Receive<kSplit>(0);
    for (int stage = 0; stage < task.stages; ++stage) {
      Mma::PublishStage();
      __syncthreads();
      if (stage >= first_tiled && stage < end_tiled) mma.Multiply(ring.X(stage), ring.Word(stage));
      ring.Refill(stage);
      ring.template Receive<kSplit>(stage + 1);
      mma.AwaitProduct();
    }
    __syncthreads();
    writer.Write(mma, reinterpret_cast<typename Writer::Staging*>(shared)[threadIdx.x / kWarpSize]);
  } else {
    __trap();
  }
}

template <template <typename, int> typename Mma, typename T, int kSliceBytes>
absl::Status LaunchTileSlices(const Product& product, const DeviceTiles& tiles,
                              const Source& source, const TileLaunch& launch, const Queue& queue) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  using Instruction = Mma<std::conditional_t<kFloat, __nv_bfloat16, T>, kSliceBytes>;
  const auto kernel = launch.pack ? TileKernel<Instruction, T, kSliceBytes, false>
                                  : TileKernel<Instruction, T, kSliceBytes, kFloat>;
  const int64_t slices = DivideUp(int64_t{product.args.width} * sizeof(T), kSliceBytes);
  constexpr int kResultBytes = kTileThreads / kWarpSize * sizeof(WarpSums<T, kSliceBytes>);
  const Grid grid{tiles.task_count * slices, kTileThreads,
                  std::max(int{sizeof(typename StageRing<kSliceBytes>::Buffers)}, kResultBytes)};
  return Launch(kernel, grid, queue, product, tiles, source, launch, slices);
}

// `kAmpereOrLater` families take bfloat16 and float32, and have the memory for the widest slices.
template <template <typename, int> typename Mma, bool kAmpereOrLater>
absl::Status LaunchTiles(const Product& product, const DeviceTiles& tiles, const Source& source,
                         const TileLaunch& launch, const Queue& queue) {
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, __half> || (kAmpereOrLater && sizeof(T) <= 4)) {
      constexpr int kWidest = kAmpereOrLater ? 256 : 128;
      auto launcher = LaunchTileSlices<Mma, T, kWidest>;
      if (launch.slice_bytes == 128) launcher = LaunchTileSlices<Mma, T, 128>;
      if (launch.slice_bytes == 64) launcher = LaunchTileSlices<Mma, T, 64>;
      return launcher(product, tiles, source, launch, queue);
    } else {
      return absl::InternalError("the tile kernel was handed a type that its family lacks");
    }
  });
}

}  // namespace tilegraph::kernels::cuda
