#pragma once

#include "kernels/cuda/tile_kernel.cuh"
#include "kernels/format/arithmetic.h"

// From a launch's values to the variant of the tile kernel that runs it.
namespace tilegraph::kernels::cuda {

template <typename Variant>
absl::Status LaunchTileVariant(const Product& product, const DeviceTiles& tiles,
                               const Source& source, const TileLaunch& launch, const Queue& queue) {
  using T = typename Variant::T;
  const auto kernel =
      launch.pack ? TileKernel<Variant, false> : TileKernel<Variant, std::is_same_v<T, float>>;
  const int64_t slices = DivideUp(int64_t{product.args.width} * sizeof(T), launch.slice_bytes);
  const Grid grid{tiles.task_count * slices, Variant::kThreads, sizeof(typename Variant::Shared)};
  return Launch(kernel, grid, queue, product, tiles, source, launch, slices);
}

// The variant for these tiles, of those that the planner can give the family.
template <template <typename, int> typename Mma, Family kFamily, typename T, int kSliceBytes>
MultiplyTiles* VariantFor(const DeviceTiles& tiles) {
  if constexpr (TakesSplitFloats(kFamily)) {
    if (tiles.weights != nullptr) {
      return LaunchTileVariant<TileVariant<Mma, T, kSliceBytes, WeightedStrip<OperandOf<T>>>>;
    }
  }
  return LaunchTileVariant<TileVariant<Mma, T, kSliceBytes, BinaryStrip>>;
}

template <template <typename, int> typename Mma, Family kFamily>
absl::Status LaunchTiles(const Product& product, const DeviceTiles& tiles, const Source& source,
                         const TileLaunch& launch, const Queue& queue) {
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, __half> || (TakesSplitFloats(kFamily) && sizeof(T) <= 4)) {
      auto variant_for = VariantFor<Mma, kFamily, T, WidestSlice(kFamily)>;
      if (launch.slice_bytes == 128) variant_for = VariantFor<Mma, kFamily, T, 128>;
      if (launch.slice_bytes == 64) variant_for = VariantFor<Mma, kFamily, T, 64>;
      return variant_for(tiles)(product, tiles, source, launch, queue);
    } else {
      return absl::InternalError("the tile kernel was handed a type that its family lacks");
    }
  });
}

}  // namespace tilegraph::kernels::cuda
