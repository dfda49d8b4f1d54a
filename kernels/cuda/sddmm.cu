// A warp takes a run of neighbouring tiles. It keeps a tile's four rows of x in registers for as
// long as the next tiles have the same. Each of its four teams fetches two rows of y and scores
// them against all four, so that in the end every lane holds one cell of the tile.
#include <algorithm>
#include <vector>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/packet.cuh"
#include "kernels/cuda/product.h"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kLanes = 8;  // of a team, which cover a cache line
constexpr int kRows = ScoreTile::kRows;
constexpr int kTeamColumns = 2;
static_assert(kRows * kTeamColumns == kLanes && kRows * ScoreTile::kColumns == kWarpSize);
constexpr int kBlockWarps = 4;
constexpr int kResidentWarps = 16;  // of a multiprocessor, as the registers allow
constexpr int kMostRunTiles = 8;

// One lane's share of a row: every kLanes-th packet. With kFull, the row has all that are read.
template <int kPackets, bool kFull>
__device__ Lanes<uint4, kPackets> LoadShare(const void* dense, int32_t row, int row_packets,
                                            int first) {
  const uint4* from = RowAt(static_cast<const uint4*>(dense) + first, row,
                            static_cast<uint32_t>(row_packets) * kPacketBytes);
  Lanes<uint4, kPackets> share;
#pragma unroll
  for (int p = 0; p < kPackets; ++p) {
    share.at[p] = kFull || first + p * kLanes < row_packets ? __ldg(from + p * kLanes) : uint4{};
  }
  return share;
}

template <typename T>
__device__ void AddDot(const Sums<T>& x, const Sums<T>& y, SumOf<T>& sum) {
#pragma unroll
  for (int i = 0; i < kPacketSize<T>; ++i) sum += x.at[i] * y.at[i];
}

// What a lane needs of a tile.
struct LanePlace {
  __device__ LanePlace(const ScoreTile& tile, int r, int c)
      : columns(*reinterpret_cast<const int2*>(tile.columns + c / kTeamColumns * kTeamColumns)),
        row(tile.rows[r]),
        entry(tile.EntryOf(r, c)) {}

  int2 columns;  // of its team
  int32_t row;   // of its own cell, as is the entry
  int32_t entry;
};

// Lane i of a team gets the team's sum of sums[i]. Each round halves what a lane is left to add up.
template <typename Sum>
__device__ Sum SumOnePerLane(Sum (&sums)[kLanes]) {
#pragma unroll
  for (int half = kLanes / 2; half > 0; half /= 2) {
    const bool upper = (threadIdx.x & half) != 0;
#pragma unroll
    for (int i = 0; i < half; ++i) {
      const Sum low = sums[i], high = sums[half + i];
      sums[i] = (upper ? high : low) + __shfl_xor_sync(kWholeWarp, upper ? low : high, half);
    }
  }
  return sums[0];
}

// With kExact, a row is kPackets for each lane. Otherwise it may be shorter, or longer and taken
// in slices, for each of which x is loaded again.
template <typename T, int kPackets, bool kExact>
__global__ void __launch_bounds__(kBlockWarps* kWarpSize, kResidentWarps / kBlockWarps)
    ScoreTiles(const ScoreTile* __restrict__ tiles, int32_t count, int run, const SddmmArgs args) {
  constexpr int kSlicePackets = kPackets * kLanes;
  const int row_packets = kExact ? kSlicePackets : args.width / kPacketSize<T>;
  const int lane = threadIdx.x % kLanes, team = Lane() / kLanes;
  const int r = lane / kTeamColumns, c = team * kTeamColumns + lane % kTeamColumns;
  const uint32_t first = (blockIdx.x * kBlockWarps + threadIdx.x / kWarpSize) * run;
  if (first >= count) return;
  const uint32_t last = min(first + run, uint32_t(count)) - 1;

  PrefetchLine(tiles + min(first + Lane(), last));
  Sums<T> x[kRows][kPackets];
  int32_t held_row = -1;
  LanePlace next(tiles[first], r, c);
#pragma unroll 1
  for (uint32_t tile = first; tile <= last; ++tile) {
    const LanePlace place = next;
    const bool held = row_packets <= kSlicePackets && place.row == held_row;
    held_row = place.row;
    SumOf<T> sums[kLanes] = {};
    int32_t destination = -1;
#pragma unroll 1
    for (int slice = 0; slice == 0 || slice < row_packets; slice += kSlicePackets) {
      const auto load = [&](const void* dense, int32_t row) {
        return LoadShare<kPackets, kExact>(dense, row, row_packets, slice + lane);
      };
      const Lanes<uint4, kPackets> y[] = {load(args.y, place.columns.x),
                                          load(args.y, place.columns.y)};
      if (!Uniform(held)) {
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          const auto share = load(args.x, __shfl_sync(kWholeWarp, place.row, i * kTeamColumns));
#pragma unroll
          for (int p = 0; p < kPackets; ++p) x[i][p] = Widen<T>(share.at[p]);
        }
      }
      if (slice == 0) {  // while the rows are on their way
        next = LanePlace(tiles[min(tile + 1, last)], r, c);
        destination =
            args.order && place.entry >= 0 ? __ldg(args.order + place.entry) : place.entry;
      }
#pragma unroll
      for (int p = 0; p < kPackets; ++p) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i) {
          AddDot<T>(x[i / kTeamColumns][p], Widen<T>(y[i % kTeamColumns].at[p]), sums[i]);
        }
      }
    }
    const SumOf<T> score = SumOnePerLane(sums);
    if (destination >= 0) static_cast<T*>(args.scores)[destination] = static_cast<T>(score);
  }
}

// A lane has the registers for 64 bytes of each row, once widened.
template <typename T>
auto KernelFor(int row_packets) {
  constexpr int kMost = 64 / sizeof(Sums<T>);
  if (row_packets == kLanes) return ScoreTiles<T, 1, true>;
  if (row_packets == 2 * kLanes) return ScoreTiles<T, 2, true>;
  if (row_packets == kMost * kLanes) return ScoreTiles<T, kMost, true>;
  return row_packets < kLanes ? ScoreTiles<T, 1, false> : ScoreTiles<T, kMost, false>;
}

absl::Status ScoreWholePackets(const SddmmArgs& args, const Gpu& gpu, const Queue& queue) {
  const int32_t tiles = std::ssize(args.tiles);
  // Runs are as long as makes whole waves of blocks.
  const int64_t share = DivideUp(tiles, gpu.multiprocessors * kResidentWarps);
  const int run = DivideUp(share, DivideUp(share, kMostRunTiles));
  return WithElementType(args.type, [&]<typename T>(std::type_identity<T>) {
    return Launch(KernelFor<T>(args.width / kPacketSize<T>),
                  {DivideUp(tiles, run * kBlockWarps), kBlockWarps * kWarpSize}, queue,
                  args.tiles.data(), tiles, run, args);
  });
}

}  // namespace

absl::Status Run(const SddmmArgs& args, const Gpu& gpu, const Context& context) {
  if (args.tiles.empty()) return absl::OkStatus();
  const Queue queue{context.stream};
  const int element_bytes = SizeOf(args.type);
  SddmmArgs padded = args;
  padded.width = RoundUp(args.width, kPacketBytes / element_bytes);
  if (padded.width == args.width) return ScoreWholePackets(args, gpu, queue);

  // Added zeros change no score.
  const uint32_t row_bytes = padded.width * element_bytes;
  std::vector<std::shared_ptr<void>> copies;
  const auto pad = [&](const void* dense, int32_t rows) {
    const Product source{.args = {.type = args.type, .width = args.width, .x = dense},
                         .cols = rows,
                         .padded_width = padded.width};
    copies.push_back(context.allocate(size_t{row_bytes} * rows));
    return Pack(source, copies.back().get(), row_bytes, /*for_tiles=*/false, queue);
  };
  TG_RETURN_IF_ERROR(pad(args.x, args.rows));
  if (args.y != args.x || args.cols != args.rows) TG_RETURN_IF_ERROR(pad(args.y, args.cols));
  padded.x = copies.front().get();
  padded.y = copies.back().get();
  return ScoreWholePackets(padded, gpu, queue);
}

}  // namespace tilegraph::kernels::cuda
