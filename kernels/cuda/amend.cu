// A team of up to a warp's lanes amends one slice of a row, a packet to a lane. The slices that
// come out inaccurate are then summed again, one at a time, by all the teams of their warp.
#include <bit>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/reduction.cuh"
#include "kernels/cuda/team_sum.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kThreads = 128;

template <typename T>
__device__ Sums<T> Scaled(const SpmmArgs& product, AmendArgs::Term<SumOf<T>> term, int feature) {
  if (term.column < 0) return Sums<T>::All(0);
  Sums<T> scaled = Widen<T>(LoadFromRow<T>(product, product.x, term.column, feature));
#pragma unroll
  for (auto& element : scaled.at) element *= term.factor;
  return scaled;
}

template <typename T>
__device__ AmendedSquares<SumOf<T>> AmendPacket(const AmendArgs& args, int index, int feature) {
  using Sum = SumOf<T>;
  const SpmmArgs& product = args.product;
  const int32_t row = args.rows[index], *edits = args.edits.offsets + 2 * index;
  const int32_t first = edits[0], first_gained = edits[1], end = edits[2];
  const uint4 before = LoadFromRow<T>(product, product.y, row, feature);
  const Sum scale = ScaleAt<T>(product.row_scale, row);

  AmendedSquares<Sum> squares;
  Sums<T> sums = Sums<T>::All(0);
#pragma unroll 1
  for (int32_t entry = first; entry < end; ++entry) {
    const Sums<T> term = Scaled<T>(product, args.TermOf<Sum>(args.edits, entry), feature);
#pragma unroll
    for (int k = 0; k < kPacketSize<T>; ++k) {
      const Sum scaled = scale * term.at[k];
      if (entry < first_gained) squares.lost += scaled * scaled;
      sums.at[k] += entry < first_gained ? -scaled : scaled;
    }
  }
  const Sums<T> old = Widen<T>(before);
#pragma unroll
  for (int k = 0; k < kPacketSize<T>; ++k) sums.at[k] += old.at[k];
  StoreToRow<T>(product, row, feature, sums, product.width % kPacketSize<T> == 0);

  const Sums<T> stored = Widen<T>(Narrow<T>(sums));
#pragma unroll
  for (int k = 0; k < kPacketSize<T>; ++k) {
    const Sum error = stored.at[k] - sums.at[k];
    squares.before += old.at[k] * old.at[k];
    squares.after += sums.at[k] * sums.at[k];
    squares.rounding += error * error;
  }
  return squares;
}

// The whole warp calls this together. Its teams take turns through the entries.
template <typename T>
__device__ void SumAgain(const AmendArgs& args, int index, int feature, int lanes) {
  const SpmmArgs& product = args.product;
  const int team = Lane() / lanes, teams = kWarpSize / lanes;
  const AmendArgs::Row entries(args, index);
  const int64_t places = feature < product.width ? entries.places() : 0;
  const Reduction<T> reduction(Reduce::kSum);
  Sums<T> sums = reduction.Over(team, places, teams, [&](int64_t place) {
    return Scaled<T>(product, entries.At<SumOf<T>>(place), feature);
  });
  reduction.AcrossLanes(sums, lanes, kWarpSize);
  if (team > 0 || feature >= product.width) return;
  const int32_t row = args.rows[index];
  FinishRow<T>(product, row, feature, sums, 1, RowTerms<T>::Load(product, row, feature));
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 8)
    Amend(const __grid_constant__ AmendArgs args, int lanes, int slices) {
  const int index = blockIdx.x / slices * (kThreads / lanes) + threadIdx.x / lanes;
  const int lane = threadIdx.x % lanes;
  const int feature = (blockIdx.x % slices * lanes + lane) * kPacketSize<T>;
  AmendedSquares<SumOf<T>> own;
  if (index < args.count() && feature < args.product.width) {
    own = AmendPacket<T>(args, index, feature);
  }
  SumOf<T> all[] = {own.before, own.lost, own.after, own.rounding};
  SumOverTeam(all, lanes);
  const bool accurate =
      AmendedSquares<SumOf<T>>{all[0], all[1], all[2], all[3]}.IsAccurate(args.product.type);
  __syncwarp();  // orders the amended packets' stores before those that replace them
  for (unsigned left = __ballot_sync(kWholeWarp, !accurate && lane == 0 && index < args.count());
       left != 0; left &= left - 1) {
    SumAgain<T>(args, __shfl_sync(kWholeWarp, index, __ffs(left) - 1), feature, lanes);
  }
}

}  // namespace

absl::Status Run(const AmendArgs& args, const Gpu& /*gpu*/, const Context& context) {
  return WithElementType(args.product.type, [&]<typename T>(std::type_identity<T>) {
    const unsigned packets = DivideUp(args.product.width, kPacketSize<T>);
    const int lanes = std::bit_ceil(std::min<unsigned>(packets, kWarpSize));
    const int slices = DivideUp(packets, lanes);
    return Launch(Amend<T>, {DivideUp(args.count(), kThreads / lanes) * slices, kThreads},
                  {context.stream}, args, lanes, slices);
  });
}

}  // namespace tilegraph::kernels::cuda
