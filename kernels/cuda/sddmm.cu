// A block takes a run of neighbouring segments, whose rows share columns, so that most rows of y
// come from the L1 cache. A warp takes one segment at a time. Each of its teams keeps the
// segment's row of x in registers, and scores two entries a step.
#include <algorithm>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/packet.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

static_assert(kSddmmRowAlignment == kPacketBytes);
constexpr int kLanes = 8;  // of a team, which cover a cache line
constexpr int kStepEntries = 2 * kWarpSize / kLanes;
constexpr int kBlockWarps = 12;
constexpr int kWantedBlocks = 1024;  // a few for each place on a large GPU
constexpr int kMostWarpSegments = 16;

// One lane's share of a row: every kLanes-th packet. With kFull, the row has all that are read.
template <typename T, int kPackets, bool kFull>
struct RowShare {
  __device__ RowShare(const void* dense, int32_t row, int row_packets, int first) {
    const uint4* from = RowAt(static_cast<const uint4*>(dense) + first, row,
                              static_cast<uint32_t>(row_packets) * kPacketBytes);
#pragma unroll
    for (int p = 0; p < kPackets; ++p) {
      packets[p] = kFull || first + p * kLanes < row_packets ? __ldg(from + p * kLanes) : uint4{};
    }
  }

  __device__ SumOf<T> Dot(const RowShare& other) const {
    SumOf<T> sum = 0;
#pragma unroll
    for (int p = 0; p < kPackets; ++p) {
      const Sums<T> own = Widen<T>(packets[p]), theirs = Widen<T>(other.packets[p]);
#pragma unroll
      for (int i = 0; i < kPacketSize<T>; ++i) sum += own.at[i] * theirs.at[i];
    }
    return sum;
  }

  uint4 packets[kPackets];
};

// With kExact, a row is kPackets for each lane. Otherwise it may be shorter or longer.
template <typename T, int kPackets, bool kExact>
__global__ void __launch_bounds__(kBlockWarps* kWarpSize, 2)
    ScoreSegments(const int32_t* columns, const Segments segments, const SddmmArgs args,
                  int block_segments) {
  using Share = RowShare<T, kPackets, kExact>;
  constexpr int kHeldPackets = kPackets * kLanes;
  const int row_packets = kExact ? kHeldPackets : args.width / kPacketSize<T>;
  const int lane = threadIdx.x % kLanes;
  const int own_pair = threadIdx.x % kWarpSize / kLanes * 2;
  const bool finishes_second = lane >= kLanes / 2;

  const int64_t run = int64_t{blockIdx.x} * block_segments;
  const int count = static_cast<int>(std::min<int64_t>(block_segments, segments.size() - run));
  for (int i = threadIdx.x / kWarpSize; i < count; i += kBlockWarps) {
    const Segment segment = segments[run + i];
    if (segment.begin == segment.end) continue;
    // Teams past the end repeat the last entry, because the warp shuffles as one.
    const auto columns_at = [&](int32_t step) {
      return int2{__ldg(columns + min(step + own_pair, segment.end - 1)),
                  __ldg(columns + min(step + own_pair + 1, segment.end - 1))};
    };
    int2 next = columns_at(segment.begin);
    const Share x(args.x, segment.row, row_packets, lane);
#pragma unroll 1
    for (int32_t step = segment.begin; step < segment.end; step += kStepEntries) {
      const int2 pair = next;
      const Share first_y(args.y, pair.x, row_packets, lane);
      const Share second_y(args.y, pair.y, row_packets, lane);
      next = columns_at(step + kStepEntries);
      SumOf<T> first = x.Dot(first_y), second = x.Dot(second_y);
#pragma unroll 1
      for (int packet = kHeldPackets + lane; !kExact && packet < row_packets;
           packet += kHeldPackets) {
        const Share more(args.x, segment.row, row_packets, packet);
        first += more.Dot(Share(args.y, pair.x, row_packets, packet));
        second += more.Dot(Share(args.y, pair.y, row_packets, packet));
      }

      // Each half of the team finishes one of the two scores, which halves the shuffles.
      SumOf<T> score[] = {
          (finishes_second ? second : first) +
          __shfl_xor_sync(kWholeWarp, finishes_second ? first : second, kLanes / 2)};
      SumOverTeam(score, kLanes / 2);
      const int32_t entry = step + own_pair + (finishes_second ? 1 : 0);
      if (lane % (kLanes / 2) == 0 && entry < segment.end) {
        static_cast<T*>(args.scores)[args.order ? __ldg(args.order + entry) : entry] =
            static_cast<T>(score[0]);
      }
    }
  }
}

template <typename T>
auto KernelFor(int row_packets) {
  if (row_packets == kLanes) return ScoreSegments<T, 1, true>;
  if (row_packets == 2 * kLanes) return ScoreSegments<T, 2, true>;
  if (row_packets == 4 * kLanes) return ScoreSegments<T, 4, true>;
  return row_packets < kLanes ? ScoreSegments<T, 1, false> : ScoreSegments<T, 4, false>;
}

}  // namespace

absl::Status Sddmm(const CsrView& matrix, const Segments& segments, const SddmmArgs& args,
                   const Context& context) {
  const int block_segments =
      kBlockWarps *
      std::clamp<int64_t>(segments.size() / (kWantedBlocks * kBlockWarps), 1, kMostWarpSegments);
  return WithElementType(args.type, [&]<typename T>(std::type_identity<T>) {
    return Launch(KernelFor<T>(args.width / kPacketSize<T>),
                  {DivideUp(segments.size(), block_segments), kBlockWarps * kWarpSize},
                  {context.stream}, matrix.columns, segments, args, block_segments);
  });
}

}  // namespace tilegraph::kernels::cuda
