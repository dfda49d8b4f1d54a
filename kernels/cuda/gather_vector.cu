// Runs a GatherProgram on an X of one column. A strand is then a single thread, and a warp runs
// eight runs of bundles side by side.
#include <algorithm>

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/gather_vector.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/format/arithmetic.h"
#include "kernels/format/gather_program.h"

namespace tilegraph::kernels::cuda {
namespace {

using Program = GatherProgram;
constexpr int kThreads = 128;
constexpr int kWantedRuns = 1 << 15;  // which fill a large GPU
constexpr int kMostRunBundles = 4;

template <typename Element>
using Steps = Lanes<Element, Program::kBatchSteps>;

// This strand's share of a batch, from an array with one element per word.
template <typename Element>
__device__ Steps<Element> StepsOf(const void* array, int32_t batch) {
  return static_cast<const Steps<Element>*>(
      array)[int64_t{batch} * Program::kStrands + threadIdx.x % Program::kStrands];
}

template <typename T>
__device__ Steps<SumOf<T>> TermsOf(const SpmmArgs& args, const DeviceProgram& program,
                                   int32_t batch, const Steps<int32_t>& words) {
  using Sum = SumOf<T>;
  auto terms = Steps<Sum>::All(1);
  const auto scale = [&](auto factor_of) {
#pragma unroll
    for (int i = 0; i < Program::kBatchSteps; ++i) {
      terms.at[i] *= words.at[i] >= 0 ? static_cast<Sum>(factor_of(i)) : 0;
    }
  };
  scale([&](int i) { return __ldg(static_cast<const T*>(args.x) + words.at[i]); });
  if (args.column_scale != nullptr) {
    scale([&](int i) { return ScaleAt<T>(args.column_scale, words.at[i]); });
  }
  if (program.values == nullptr) return terms;
  if (program.value_type == DType::kFloat32) {
    scale([weights = StepsOf<float>(program.values, batch)](int i) { return weights.at[i]; });
  } else {
    scale([weights = StepsOf<double>(program.values, batch)](int i) { return weights.at[i]; });
  }
  return terms;
}

// Carries out the last word of a group. The whole warp calls it together.
template <typename T>
__device__ void EndGroup(const Product& product, int32_t word, SumOf<T>& sum, int& entries) {
  if (const uint32_t joining = __ballot_sync(kWholeWarp, word == Program::kJoin)) {
    const int first_strand = Lane() / Program::kStrands * Program::kStrands;
    const bool joins = (joining >> first_strand) % (1 << Program::kStrands) != 0;
#pragma unroll
    for (int distance = 1; distance < Program::kStrands; distance *= 2) {
      const SumOf<T> other_sum = __shfl_xor_sync(kWholeWarp, sum, distance);
      const int other_entries = __shfl_xor_sync(kWholeWarp, entries, distance);
      if (joins) sum += other_sum, entries += other_entries;
    }
  }
  if (word < Program::kJoin) {
    const int32_t row = Program::Destination(word);
    if (row < product.rows) {
      LoadAndFinishRow<T>(product, row, 0, {sum}, entries);
    } else {
      PartialAt<T>(product, row - product.rows, 0) = {sum};
    }
  }
  if (word < Program::kSkip) sum = 0, entries = 0;
}

template <typename T>
__global__ void __launch_bounds__(kThreads)
    GatherVectorKernel(const __grid_constant__ Product product,
                       const __grid_constant__ DeviceProgram program, int run) {
  const int64_t bundle = (int64_t{blockIdx.x} * kThreads + threadIdx.x) / Program::kStrands * run;
  int32_t batch = 0, end = 0;
  if (bundle < program.bundles) {
    batch = __ldg(program.bundle_offsets + bundle);
    end = __ldg(program.bundle_offsets + min(bundle + run, int64_t{program.bundles}));
  }
  const auto words_of = [&](int32_t index) {
    return index < end ? StepsOf<int32_t>(program.words, index)
                       : Steps<int32_t>::All(Program::kSkip);
  };
  Steps<int32_t> next = words_of(batch);
  AwaitEarlierKernels();

  SumOf<T> sum = 0;
  int entries = 0;
  for (; __any_sync(kWholeWarp, batch < end); ++batch) {
    const Steps<int32_t> words = next;
    next = words_of(batch + 1);
    const auto terms = TermsOf<T>(product.args, program, batch < end ? batch : 0, words);
#pragma unroll
    for (int i = 0; i < Program::kBatchSteps; ++i) {
      sum += terms.at[i];
      entries += words.at[i] >= 0 ? 1 : 0;
      if ((i + 1) % Program::kGroupSteps == 0) EndGroup<T>(product, words.at[i], sum, entries);
    }
  }
}

}  // namespace

absl::Status GatherVector(const Product& product, const DeviceProgram& program,
                          const Queue& queue) {
  // A warp waits for the longest of its runs, and those of several bundles are more alike.
  const int run = std::clamp(program.bundles / kWantedRuns, 1, kMostRunBundles);
  const int64_t blocks = DivideUp(program.bundles, kThreads / Program::kStrands * run);
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    return Launch(GatherVectorKernel<T>, {blocks, kThreads}, queue, product, program, run);
  });
}

}  // namespace tilegraph::kernels::cuda
