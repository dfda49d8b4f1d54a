#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/stage.cuh"

namespace tilegraph::kernels::cuda {

// A tile's zeros turn one Inf or NaN in X into NaN in every row of the window. So a sum that is not
// finite is worked out again from the entries alone.
template <typename T>
__device__ __noinline__ Sums<T> SumEntryByEntry(const SpmmArgs& args, const DeviceTiles& tiles,
                                                int task_index, int window_row, int feature) {
  auto total = Lanes<double, kPacketSize<T>>::All(0);
  const double unit = tiles.weights == nullptr ? 1 : tiles.weight_unit;
  tiles.ForEachEntry(task_index, window_row, [&](int32_t column, double weight) {
    const double factor = weight * unit * ScaleAt<T>(args.column_scale, column);
    const Sums<T> terms = Widen<T>(LoadFromRow<T>(args, args.x, column, feature));
#pragma unroll
    for (int i = 0; i < kPacketSize<T>; ++i) total.at[i] += factor * terms.at[i];
  });
  Sums<T> sums;
#pragma unroll
  for (int i = 0; i < kPacketSize<T>; ++i) sums.at[i] = total.at[i];
  return sums;
}

// A warp's sums pass through shared memory, so that each thread stores whole packets.
template <typename T, int kSliceBytes>
struct WarpSums {
  static constexpr int kFeatures = kSliceBytes / sizeof(T);
  static constexpr int kPackets = kSliceBytes / kPacketBytes;
  alignas(kPacketBytes) float sums[Tiles::kStripRows]
                                  [kFeatures + kPacketSize<T>];  // padded for the banks

  // Returns whether all of the warp's sums are finite.
  template <typename Mma>
  __device__ bool Collect(const Mma& mma, float unit) {
    float probe = 0;
    mma.ForEachPair([&](int row, int column, float first, float second) {
      if constexpr (std::is_same_v<T, float>) {
        probe += sums[row][column / 2] = (first + second) * unit;
      } else {
        reinterpret_cast<float2&>(sums[row][column]) = {first * unit, second * unit};
        probe += first + second;
      }
    });
    __syncwarp();
    return __all_sync(kWholeWarp, isfinite(probe));
  }

  // Calls visit(row of the warp, feature in the slice, its packet) for this thread's share.
  template <int kUnroll, typename Visit>
  __device__ void ForEachPacket(Visit visit) {
    const int lane = threadIdx.x % kWarpSize, within = lane % kPackets * kPacketSize<T>;
#pragma unroll kUnroll
    for (int first = 0; first < Tiles::kStripRows; first += kWarpSize / kPackets) {
      const int r = first + lane / kPackets;
      visit(r, within, reinterpret_cast<Sums<T>&>(sums[r][within]));
    }
  }
};

// Takes a warp's 16 rows from the Tensor Cores' registers to Y, or to their partials.
template <typename T, int kSliceBytes>
class TileWriter {
 public:
  using Staging = WarpSums<T, kSliceBytes>;

  __device__ TileWriter(const Product& product, const DeviceTiles& tiles, const Tiles::Task& task,
                        BlockPlace place)
      : product_(product),
        tiles_(tiles),
        task_(task),
        place_(place),
        own_(tiles.rows[int64_t{task.window} * Tiles::kWindowRows + FirstRow() +
                        threadIdx.x % Tiles::kStripRows]) {}

  // Each half of the warp asks for one half of the slice.
  __device__ void PrefetchTerms() const {
    const int feature =
        FirstFeature() + threadIdx.x % kWarpSize / Tiles::kStripRows * Staging::kFeatures / 2;
    if (!product_.plain_stores && task_.parts == 1 && own_.row >= 0 &&
        feature < product_.args.width) {
      RowTerms<T>::Prefetch(product_.args, own_.row, feature);
    }
  }

  template <typename Mma>
  __device__ void Write(const Mma& mma, float unit, Staging& staging) const {
    const SpmmArgs& args = product_.args;
    if (!staging.Collect(mma, unit)) Repair(staging);
    if (task_.parts > 1) {
      StoreEach<8>(staging, [&](int r, Tiles::Row, int feature, const Sums<T>& sums) {
        PartialAt<T>(product_, task_.first_partial + (FirstRow() + r) * task_.parts, feature) =
            sums;
      });
    } else if (product_.plain_stores) {
      StoreEach<8>(staging, [&](int, Tiles::Row to, int feature, const Sums<T>& sums) {
        StoreToRow<T>(args, to.row, feature, sums, /*aligned=*/true);
      });
    } else {
      StoreEach<2>(staging, [&](int, Tiles::Row to, int feature, const Sums<T>& sums) {
        FinishRow<T>(args, to.row, feature, sums, to.entries,
                     RowTerms<T>::Load(args, to.row, feature));
      });
    }
  }

 private:
  __device__ static int FirstRow() { return threadIdx.x / kWarpSize * Tiles::kStripRows; }
  __device__ int FirstFeature() const { return place_.slice * Staging::kFeatures; }

  __device__ void Repair(Staging& staging) const {
    staging.template ForEachPacket<1>([&](int r, int within, Sums<T>& sums) {
      const int feature = FirstFeature() + within;
      float probe = 0;
      for (const float sum : sums.at) probe += sum;
      if (isfinite(probe) || feature >= product_.args.width) return;
      sums = SumEntryByEntry<T>(product_.args, tiles_, place_.part, FirstRow() + r, feature);
    });
  }

  template <int kUnroll, typename Store>
  __device__ void StoreEach(Staging& staging, Store store) const {
    staging.template ForEachPacket<kUnroll>([&](int r, int within, Sums<T> sums) {
      const Tiles::Row to{__shfl_sync(kWholeWarp, own_.row, r),
                          __shfl_sync(kWholeWarp, own_.entries, r)};
      const int feature = FirstFeature() + within;
      if (to.row >= 0 && feature < product_.args.width) store(r, to, feature, sums);
    });
  }

  const Product& product_;
  const DeviceTiles& tiles_;
  const Tiles::Task& task_;
  const BlockPlace place_;
  const Tiles::Row own_;  // thread r of the warp holds its row r
};

}  // namespace tilegraph::kernels::cuda
