#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/reduction.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kThreads = 256;

// A team's threads are neighbours in a warp, and take turns through the partials of one packet.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    CombineKernel(const Product product, const SplitRow* rows, int count, int team) {
  const SpmmArgs& args = product.args;
  const uint32_t packets = product.padded_width / kPacketSize<T>;
  const uint64_t index = (uint64_t{blockIdx.x} * kThreads + threadIdx.x) >> (__ffs(team) - 1);
  const int member = threadIdx.x & (team - 1), feature = index % packets * kPacketSize<T>;
  const SplitRow split = index / packets < count ? rows[index / packets] : SplitRow{};
  AwaitEarlierKernels();

  const Reduction<T> reduction(args.reduce);
  Sums<T> sums = reduction.Over(member, split.partials, team, [&](int partial) {
    return PartialAt<T>(product, split.first_partial + partial, feature);
  });
  reduction.AcrossLanes(sums, 1, team);
  if (split.partials > 0 && member == 0)
    LoadAndFinishRow<T>(product, split.row, feature, sums, split.entries);
}

}  // namespace

absl::Status Combine(const Product& product, const SplitRow* rows, int32_t count, int team,
                     const Queue& queue) {
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    const int64_t threads = int64_t{count} * (product.padded_width / kPacketSize<T>)*team;
    return Launch(CombineKernel<T>, {DivideUp(threads, kThreads), kThreads}, queue, product, rows,
                  count, team);
  });
}

}  // namespace tilegraph::kernels::cuda
