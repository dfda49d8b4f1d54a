// A warp takes one segment, as in attention, and its teams take the entries in turn. Each team
// keeps the segment's row of x in registers, so that only y is fetched for each entry.
#include <algorithm>
#include <bit>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/packet.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

static_assert(kSddmmRowAlignment == kPacketBytes);
constexpr int kBlockWarps = 4;
constexpr int kLineLanes = 8;  // that cover a cache line

// A team has 1 << lane_bits lanes, each of which holds kPackets of a row.
template <typename T, int kPackets>
__global__ void __launch_bounds__(kBlockWarps* kWarpSize)
    ScoreSegments(const int32_t* columns, const Segments segments, const SddmmArgs args,
                  int lane_bits) {
  constexpr int kEdges = kPackets == 4 ? 2 : 4;  // in flight at once, for each team
  const int64_t index = int64_t{blockIdx.x} * kBlockWarps + threadIdx.x / kWarpSize;
  if (index >= segments.size()) return;
  const Segment segment = segments[index];
  const int lanes = 1 << lane_bits, teams = kWarpSize >> lane_bits;
  const int lane = threadIdx.x & (lanes - 1), team = threadIdx.x % kWarpSize >> lane_bits;
  const int row_packets = args.width / kPacketSize<T>;

  // Zeros past the end of the row.
  const auto load = [&](const void* dense, int32_t row, int packet) {
    const uint4* from = static_cast<const uint4*>(dense) + int64_t{row} * row_packets + packet;
    return LoadPacketUnlessNegative(row_packets - 1 - packet, from);
  };
  const auto add_products = [](SumOf<T>& sum, const Sums<T>& x, uint4 packet) {
    const Sums<T> y = Widen<T>(packet);
#pragma unroll
    for (int i = 0; i < kPacketSize<T>; ++i) sum += x.at[i] * y.at[i];
  };

  Sums<T> x[kPackets];
#pragma unroll
  for (int p = 0; p < kPackets; ++p) x[p] = Widen<T>(load(args.x, segment.row, p * lanes + lane));

  for (int32_t first = segment.begin; first < segment.end; first += kEdges * teams) {
    int32_t column[kEdges];  // teams past the end repeat the last, because the warp shuffles as one
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
      column[e] = __ldg(columns + min(first + e * teams + team, segment.end - 1));
    }
    uint4 y[kEdges][kPackets];
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
#pragma unroll
      for (int p = 0; p < kPackets; ++p) y[e][p] = load(args.y, column[e], p * lanes + lane);
    }
    SumOf<T> scores[kEdges] = {};
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
#pragma unroll
      for (int p = 0; p < kPackets; ++p) add_products(scores[e], x[p], y[e][p]);
    }
    // What of a wide row the registers do not hold.
    for (int packet = kPackets * lanes + lane; packet < row_packets; packet += lanes) {
      const Sums<T> more = Widen<T>(load(args.x, segment.row, packet));
#pragma unroll
      for (int e = 0; e < kEdges; ++e) {
        add_products(scores[e], more, load(args.y, column[e], packet));
      }
    }
    SumOverTeam(scores, lanes);
#pragma unroll
    for (int e = 0; e < kEdges; ++e) {
      const int32_t entry = first + e * teams + team;
      if (lane != 0 || entry >= segment.end) continue;
      static_cast<T*>(args.scores)[args.order ? __ldg(args.order + entry) : entry] =
          static_cast<T>(scores[e]);
    }
  }
}

}  // namespace

absl::Status Sddmm(const CsrView& matrix, const Segments& segments, const SddmmArgs& args,
                   const Context& context) {
  return WithElementType(args.type, [&]<typename T>(std::type_identity<T>) {
    // Small teams shuffle least, but a team reads whole cache lines.
    const unsigned packets = std::bit_ceil<unsigned>(args.width / kPacketSize<T>);
    const unsigned lanes =
        std::min(packets, std::clamp<unsigned>(packets / 4, kLineLanes, kWarpSize));
    const auto kernel = packets == lanes       ? ScoreSegments<T, 1>
                        : packets == 2 * lanes ? ScoreSegments<T, 2>
                                               : ScoreSegments<T, 4>;
    return Launch(kernel, {DivideUp(segments.size(), kBlockWarps), kBlockWarps * kWarpSize},
                  {context.stream}, matrix.columns, segments, args, std::countr_zero(lanes));
  });
}

}  // namespace tilegraph::kernels::cuda
