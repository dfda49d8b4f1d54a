#include "kernels/cuda/algebra.h"
#include "kernels/cuda/model_types.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kThreads = 256;

// A team takes one pair.
template <typename T>
__global__ void __launch_bounds__(kThreads) ScorePairs(const PairScoresArgs args, int lanes) {
  const int64_t pair = int64_t{blockIdx.x} * (kThreads / lanes) + threadIdx.x / lanes;
  const int lane = threadIdx.x % lanes;
  float score[1] = {};
  if (pair < args.pairs) {
    const T* rows = static_cast<const T*>(args.rows);
    const T* source = rows + int64_t{args.ends[pair]} * args.width;
    const T* target = rows + int64_t{args.ends[args.pairs + pair]} * args.width;
#pragma unroll 4
    for (int k = lane; k < args.width; k += lanes) {
      score[0] += static_cast<float>(source[k]) * static_cast<float>(target[k]);
    }
  }
  SumOverTeam(score, lanes);
  if (pair < args.pairs && lane == 0) args.scores[pair] = score[0];
}

}  // namespace

absl::Status Run(const PairScoresArgs& args, const Gpu& /*gpu*/, const Context& context) {
  const int lanes = TeamLanes(args.width, /*packs=*/1);
  return WithModelType(args.type, [&]<typename T>(std::type_identity<T>) {
    return Launch(ScorePairs<T>, {DivideUp(args.pairs, kThreads / lanes), kThreads},
                  {context.stream}, args, lanes);
  });
}

}  // namespace tilegraph::kernels::cuda
