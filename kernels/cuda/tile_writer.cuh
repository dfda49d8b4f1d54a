#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/stage.cuh"

namespace tilegraph::kernels::cuda {

// A warp's sums pass through shared memory, so that each thread stores whole packets. Wide slices
// go half a strip at a time, which leaves more of that memory to the ring.
template <typename T, int kSliceBytes>
struct WarpSums {
  static constexpr int kFeatures = kSliceBytes / sizeof(T);
  static constexpr int kPackets = kSliceBytes / kPacketBytes;
  // float32 has the room anyway, for its coarse sums.
  static constexpr int kRows = Tiles::kStripRows / (kFeatures > 16 * sizeof(T) ? 2 : 1);
  static constexpr int kRounds = kRows * kPackets / kWarpSize;  // of one packet for each thread
  alignas(kPacketBytes) float sums[kRows][kFeatures + kPacketSize<T>];  // padded for the banks

  __device__ static int OwnRow(int round) { return (round * kWarpSize + Lane()) / kPackets; }
  __device__ static int OwnFeature() { return Lane() % kPackets * kPacketSize<T>; }
  __device__ Sums<T> Own(int round) const {
    return reinterpret_cast<const Sums<T>&>(sums[OwnRow(round)][OwnFeature()]);
  }

  // Takes the strip's rows from `pass` times kRows on, and returns whether all sums are finite.
  template <typename Mma>
  __device__ bool Collect(const Mma& mma, float unit, uint32_t pass) {
    float2 probe{};
    __syncwarp();
    mma.ForEachPair([&](uint32_t row, int column, float first, float second) {
      if (kRows < Tiles::kStripRows && row / kRows != pass) return;
      if constexpr (std::is_same_v<T, float>) {
        probe.x += sums[row % kRows][column / 2] = (first + second) * unit;
      } else {
        const float2 pair{first * unit, second * unit};
        reinterpret_cast<float2&>(sums[row % kRows][column]) = pair;
        probe.x += pair.x, probe.y += pair.y;
      }
    });
    __syncwarp();
    return __all_sync(kWholeWarp, isfinite(probe.x + probe.y));
  }
};

// Takes a warp's one or two strips from the Tensor Cores' registers to Y, or to their partials.
template <typename T, int kSliceBytes>
class TileWriter {
 public:
  using Staging = WarpSums<T, kSliceBytes>;

  __device__ TileWriter(const Product& product, const DeviceTiles& tiles, JobPlace place)
      : product_(product), tiles_(tiles), place_(place) {
    if (WindowRow(Lane()) < tiles.window_rows) own_ = RowOf(Lane());
  }

  // Asks for what the rows' results take besides their sums.
  __device__ void RequestTerms() {
    const SpmmArgs& args = product_.args;
    if (product_.plain_stores || !InY(own_.destination)) return;
    scale_ = ScaleAt<T>(args.row_scale, own_.destination);
    if (args.self == nullptr) return;
    self_scale_ = ScaleAt<T>(args.self_scale, own_.destination);
    const T* self =
        RowAt(static_cast<const T*>(args.self), own_.destination, args.width * sizeof(T));
#pragma unroll
    for (int skipped = 0; skipped < Staging::kFeatures; skipped += kPrefetchBytes / sizeof(T)) {
      PrefetchLine(self + min(FirstFeature() + skipped, args.width - 1));
    }
  }

  template <typename Mma, int kStrips>
  __device__ void Write(const Mma (&mma)[kStrips], float unit, Staging& staging) {
    scale_ = FactorOfRow(product_.args, scale_, own_.entries);
    constexpr int kPasses = Tiles::kStripRows / Staging::kRows;
    const int rows = __popc(__ballot_sync(kWholeWarp, own_.destination >= 0));
    int feature = FirstFeature() + Staging::OwnFeature();
    uint32_t spoilt = 0;  // a bit for each row in which this thread's packet is not finite
#pragma unroll 1
    for (int pass = 0; pass * Staging::kRows < rows; ++pass) {
      // What the compiler worked out ahead of the loop would push the sums out of the registers.
      asm volatile("" : "+f"(unit), "+r"(feature));
      bool finite = true;
#pragma unroll
      for (int i = 0; i < kStrips * kPasses; ++i) {
        if (i == pass) finite = staging.Collect(mma[i / kPasses], unit, i % kPasses);
      }
      const int first_row = pass * Staging::kRows;
      if (!finite) spoilt |= FindSpoilt(staging) << first_row;
      Store(staging, first_row, feature, spoilt);
    }
    __syncwarp();
    Repair(spoilt, feature);
  }

 private:
  // Where the warp's row `r` lies.
  __device__ static int WindowRow(uint32_t r) {
    return r / Tiles::kStripRows * Tiles::kWindowRows +
           threadIdx.x / kWarpSize * Tiles::kStripRows + r % Tiles::kStripRows;
  }
  __device__ Tiles::Row RowOf(int r) const {
    return tiles_.rows[int64_t{place_.part} * tiles_.window_rows + WindowRow(r)];
  }
  __device__ int FirstFeature() const { return place_.slice * Staging::kFeatures; }
  __device__ bool InY(int32_t destination) const {
    return static_cast<uint32_t>(destination) < product_.rows;
  }
  __device__ int32_t DestinationOf(int r, int feature) const {
    const int32_t destination = __shfl_sync(kWholeWarp, own_.destination, r);
    return feature < product_.args.width ? destination : -1;
  }

  __device__ static uint32_t FindSpoilt(const Staging& staging) {
    uint32_t spoilt = 0;
#pragma unroll 1
    for (int round = 0; round < Staging::kRounds; ++round) {
      float total = 0;
#pragma unroll
      for (const float sum : staging.Own(round).at) total += sum;
      if (!isfinite(total)) spoilt |= 1U << Staging::OwnRow(round);
    }
    return spoilt;
  }

  __device__ void Store(const Staging& staging, int first_row, int feature, uint32_t spoilt) const {
    const SpmmArgs& args = product_.args;
    const auto destination_of = [&](int round) {
      const int r = first_row + Staging::OwnRow(round);
      const int32_t destination = DestinationOf(r, feature);
      return (spoilt >> r & 1) == 0 ? destination : -1;
    };
    constexpr int kSumsAtOnce = 16 / kPacketSize<T>;
    const auto sums_of = [&](int round, int32_t /*to*/) { return staging.Own(round); };
    if (__any_sync(kWholeWarp, own_.destination >= product_.rows)) {
      InRounds<kSumsAtOnce>(destination_of, sums_of, [&](int, int32_t to, const Sums<T>& sums) {
        if (to >= 0) PartialAt<T>(product_, to - product_.rows, feature) = sums;
      });
    } else if (product_.plain_stores) {
      InRounds<kSumsAtOnce>(destination_of, sums_of, [&](int, int32_t to, const Sums<T>& sums) {
        if (to >= 0) StoreToRow<T>(args, to, feature, sums, /*aligned=*/true);
      });
    } else if (product_.padded_width == args.width) {
      Finish</*kAligned=*/true>(staging, first_row, feature, destination_of);
    } else {
      Finish</*kAligned=*/false>(staging, first_row, feature, destination_of);
    }
  }

  // FinishRow for all rounds. No other warp hides this one's branches, so it has next to none.
  template <bool kAligned, typename Destination>
  __device__ void Finish(const Staging& staging, int first_row, int feature,
                         Destination destination_of) const {
    const SpmmArgs& args = product_.args;
    const auto self_of = [&](int /*round*/, int32_t to) {
      if (args.self == nullptr) to = -1;
      if (!kAligned) return to >= 0 ? LoadFromRow<T>(args, args.self, to, feature) : uint4{};
      return LoadPacketUnlessNegative(
          to, RowAt(static_cast<const T*>(args.self) + feature, to, args.width * sizeof(T)));
    };
    InRounds<sizeof(T) == 4 ? 4 : 1>(
        destination_of, self_of, [&](int round, int32_t to, uint4 self) {
          const int r = first_row + Staging::OwnRow(round);
          Sums<T> result = BiasAt<T>(args, feature);
          AddScaled(__shfl_sync(kWholeWarp, scale_, r), staging.Own(round), result);
          AddScaled(__shfl_sync(kWholeWarp, self_scale_, r), Widen<T>(self), result);
          Activate(args, result);
          if (to >= 0) StoreToRow<T>(args, to, feature, result, kAligned);
        });
  }

  // The ring keeps the memory busy, so as many rounds as the registers hold wait for their loads
  // together.
  template <int kMost, typename Destination, typename Load, typename Store>
  __device__ static void InRounds(Destination destination_of, Load load, Store store) {
    constexpr int kAtOnce = std::min(Staging::kRounds, kMost);
#pragma unroll 1
    for (int first = 0; first < Staging::kRounds; first += kAtOnce) {
      int32_t to[kAtOnce];
      decltype(load(0, 0)) loaded[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        to[i] = destination_of(first + i), loaded[i] = load(first + i, to[i]);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) store(first + i, to[i], loaded[i]);
    }
  }

  // A tile's zeros turn one Inf or NaN in X into NaN in every row of the window. So a sum that is
  // not finite is worked out again from the entries alone.
  __device__ void Repair(uint32_t spoilt, int feature) const {
    for (; __any_sync(kWholeWarp, spoilt != 0); spoilt &= spoilt - 1) {
      const int r = __ffs(spoilt) - 1;
      const int32_t to = DestinationOf(r, feature);
      if (r >= 0 && to >= 0) {
        const Sums<T> sums = SumEntryByEntry(WindowRow(r), feature);
        if (InY(to)) {
          LoadAndFinishRow<T>(product_, to, feature, sums, RowOf(r).entries);
        } else {
          PartialAt<T>(product_, to - product_.rows, feature) = sums;
        }
      }
    }
  }

  __device__ Sums<T> SumEntryByEntry(int window_row, int feature) const {
    const SpmmArgs& args = product_.args;
    auto total = Lanes<double, kPacketSize<T>>::All(0);
    const double unit = tiles_.parcels == nullptr ? 1 : tiles_.weight_unit;
    tiles_.ForEachEntry(place_.part, window_row, [&](int32_t column, double weight) {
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

  const Product& product_;
  const DeviceTiles& tiles_;
  const JobPlace place_;
  Tiles::Row own_{-1, 0};  // thread r of the warp holds its row r
  float scale_ = 1, self_scale_ = 0;
};

}  // namespace tilegraph::kernels::cuda
