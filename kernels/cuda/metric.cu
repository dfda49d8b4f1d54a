#include <cub/block/block_reduce.cuh>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.cuh"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kThreads = MetricArgs::kLeastPartTargets;

__global__ void __launch_bounds__(kThreads) SumMetric(const MetricArgs args) {
  using Reduce = cub::BlockReduce<double, kThreads>;
  __shared__ Reduce::TempStorage reduce;
  double sum = 0;
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < args.count; i += gridDim.x * kThreads) {
    sum += args.MeasureAt(i);
  }
  sum = Reduce(reduce).Sum(sum);
  if (threadIdx.x == 0) args.sums[blockIdx.x] = sum;
}

}  // namespace

absl::Status Run(const MetricArgs& args, const Gpu& /*gpu*/, const Context& context) {
  return Launch(SumMetric, {args.parts(), kThreads}, {context.stream}, args);
}

}  // namespace tilegraph::kernels::cuda
