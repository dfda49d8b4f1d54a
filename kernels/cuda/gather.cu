// The CUDA-core kernel: it runs a GatherProgram. A block's warps take neighbouring bundles, whose
// rows share columns, so the L1 cache does here what a tile does on the Tensor Cores.
#include "kernels/cuda/strand.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

using namespace gather;  // NOLINT(google-build-using-namespace): this file's other half

// A block's bundles, which the warps of each of its slices claim in order.
struct BundleQueue {
  uint32_t unclaimed[kMaxSlicesPerBlock];
  int count;
  int32_t offsets[];  // NOLINT: count + 1 of them

  __device__ void Fill(const DeviceProgram& program, int first, int most) {
    const int bundles = min(most, program.bundles - first);
    for (int i = threadIdx.x; i <= bundles; i += blockDim.x) {
      offsets[i] = __ldg(program.bundle_offsets + first + i);
    }
    if (threadIdx.x < kMaxSlicesPerBlock) unclaimed[threadIdx.x] = 0;
    if (threadIdx.x == 0) count = bundles;
    __syncthreads();
  }

  // The batches of the next bundle that has any, or none at the end.
  __device__ int2 Claim(int slice) {
    while (true) {
      const int bundle = Uniform(Lane() == 0 ? atomicInc(&unclaimed[slice], kMaxExtent) : 0);
      if (bundle >= count) return {};
      if (offsets[bundle] < offsets[bundle + 1]) return {offsets[bundle], offsets[bundle + 1]};
    }
  }
};

__device__ JobPlace PlaceOfBlock(int parts, int slices, bool slice_by_slice) {
  const int block = blockIdx.x;
  return slice_by_slice ? JobPlace{block % parts, block / parts}
                        : JobPlace{block / slices, block % slices};
}

// Brings bundles into L2. Where they lie is known nearly enough before their offsets have arrived.
__device__ void PrefetchBundles(const DeviceProgram& program, int64_t first, int64_t most) {
  constexpr int kRequestWords = kPrefetchBytes / sizeof(int32_t);
  const int64_t end = min(first + most, int64_t{program.bundles}) * program.bundle_words;
#pragma unroll 1
  for (int64_t at = first * program.bundle_words + threadIdx.x * kRequestWords; at < end;
       at += blockDim.x * kRequestWords) {
    PrefetchLine(program.words + at);
    if (program.values != nullptr && program.value_type == DType::kFloat32) {
      PrefetchLine(static_cast<const float*>(program.values) + at);
    }
  }
}

template <typename T, Mode kMode, Loads kLoads>
__global__ void __launch_bounds__(1024, 1)
    GatherKernel(const __grid_constant__ Product product,
                 const __grid_constant__ DeviceProgram program,
                 const __grid_constant__ Source source, const GatherLaunch launch, int runs,
                 int slice_groups) {
  // No more than the launch needs, since L1 gets what is left.
  extern __shared__ __align__(kPacketBytes) char shared[];  // NOLINT: sized at the launch
  auto* boards = reinterpret_cast<Boards<SumOf<T>>*>(shared);
  auto& queue = *reinterpret_cast<BundleQueue*>(boards + launch.warps);
  const JobPlace place = PlaceOfBlock(runs, slice_groups, launch.slice_by_slice);
  const int first_bundle = place.part * launch.bundles_per_block;
  if (launch.prefetch) PrefetchBundles(program, first_bundle, launch.bundles_per_block);
  queue.Fill(program, first_bundle, launch.bundles_per_block);
  const int own_slice = threadIdx.x / kWarpSize & ((1 << launch.slice_shift) - 1);
  int2 batches = queue.Claim(own_slice);
  Batch<SumOf<T>> batch;
  batch.template Load<kMode, kLoads>(program, batches.x);
  Strand<T, kMode, kLoads> strand(product, source, (place.slice << launch.slice_shift) + own_slice,
                                  boards[threadIdx.x / kWarpSize]);
  AwaitEarlierKernels();
  while (batches.x < batches.y) {
    strand.Run(batch, [&] {
      if (++batches.x == batches.y) batches = queue.Claim(own_slice);
      batch.template Load<kMode, kLoads>(program, batches.x);
    });
  }
}

template <typename T>
auto KernelFor(const Product& product, const DeviceProgram& program, const Source& source,
               const GatherLaunch& launch) {
  using enum Mode;
  using enum Loads;
  const SpmmArgs& args = product.args;
  const bool aligned = source.row_bytes % kPacketBytes == 0;
  if (args.reduce == Reduce::kMax || args.reduce == Reduce::kMin) {
    return aligned ? GatherKernel<T, kExtreme, kAligned> : GatherKernel<T, kExtreme, kUnaligned>;
  }
  const bool plain = product.plain_stores && args.column_scale == nullptr;
  const bool marked = launch.tells_last_uses;
  if (plain && program.values == nullptr) {
    return marked ? GatherKernel<T, kPlain, kMarked> : GatherKernel<T, kPlain, kAligned>;
  }
  if (plain && program.value_type == DType::kFloat32) {
    return marked ? GatherKernel<T, kWeighted, kMarked> : GatherKernel<T, kWeighted, kAligned>;
  }
  if (marked) return GatherKernel<T, kSum, kMarked>;
  return aligned ? GatherKernel<T, kSum, kAligned> : GatherKernel<T, kSum, kUnaligned>;
}

}  // namespace

absl::Status Gather(const Product& product, const DeviceProgram& program, const Source& source,
                    const GatherLaunch& launch, const Queue& queue) {
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    const int64_t runs = DivideUp(program.bundles, launch.bundles_per_block);
    const int64_t slice_groups =
        DivideUp(product.args.width, kStrandThreads * kPacketSize<T> << launch.slice_shift);
    const int shared_bytes = launch.warps * sizeof(Boards<SumOf<T>>) + sizeof(BundleQueue) +
                             (launch.bundles_per_block + 1) * sizeof(int32_t);
    return Launch(KernelFor<T>(product, program, source, launch),
                  {runs * slice_groups, launch.warps * kWarpSize, shared_bytes}, queue, product,
                  program, source, launch, runs, slice_groups);
  });
}

}  // namespace tilegraph::kernels::cuda
