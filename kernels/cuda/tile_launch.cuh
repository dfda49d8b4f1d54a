#pragma once

#include "kernels/cuda/tile_kernel.cuh"
#include "kernels/format/arithmetic.h"

// From a launch's values to the variant of the tile kernel that runs it.
namespace tilegraph::kernels::cuda {

template <typename Variant>
absl::Status LaunchTileVariant(const Product& product, const DeviceTiles& tiles,
                               const Source& source, const TileLaunch& launch, const Queue& queue) {
  using T = typename Variant::T;
  const int64_t slices = DivideUp(int64_t{product.args.width} * sizeof(T), launch.slice_bytes);
  const int64_t count = tiles.task_count * slices;
  if (count > kMaxExtent) return Invalid("the product needs ", count, " jobs");
  const TileJobs jobs{static_cast<uint32_t>(count), static_cast<uint32_t>(launch.slices_together)};
  const Grid grid{std::min<int64_t>(count, launch.blocks), kTileWarps * kWarpSize,
                  sizeof(typename Variant::Shared)};
  return Launch(TileKernel<Variant>, grid, queue, product, tiles, source, jobs, !launch.pack);
}

// The variant of the launch's slice, which is kSliceBytes or narrower.
template <template <typename, int> typename Mma, typename T, int kSliceBytes, typename Strips>
MultiplyTiles* VariantFor(const TileLaunch& launch) {
  if constexpr (kSliceBytes > kNarrowestSlice) {
    if (launch.slice_bytes < kSliceBytes)
      return VariantFor<Mma, T, kSliceBytes / 2, Strips>(launch);
  }
  return LaunchTileVariant<TileVariant<Mma, T, kSliceBytes, Strips>>;
}

// Compiles only the variants that the planner can give the family.
template <template <typename, int> typename Mma, Family kFamily>
absl::Status LaunchTiles(const Product& product, const DeviceTiles& tiles, const Source& source,
                         const TileLaunch& launch, const Queue& queue) {
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, __half> || (TakesSplitFloats(kFamily) && sizeof(T) <= 4)) {
      MultiplyTiles* variant =
          VariantFor<Mma, T, WidestSlice(kFamily, false), BinaryStrips>(launch);
      if constexpr (TakesSplitFloats(kFamily)) {
        constexpr int kWidest = WidestSlice(kFamily, std::is_same_v<T, float>);
        if (tiles.parcels != nullptr) {
          variant = VariantFor<Mma, T, kWidest, WeightedStrips<OperandOf<T>>>(launch);
        }
      }
      return variant(product, tiles, source, launch, queue);
    } else {
      return absl::InternalError("the tile kernel was handed a type that its family lacks");
    }
  });
}

}  // namespace tilegraph::kernels::cuda
