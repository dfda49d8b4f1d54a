// The CUDA-core kernel: it runs a GatherProgram. Eight threads form a strand and cover one cache
// line of a row. A block's warps take neighbouring bundles, whose rows share columns, so the L1
// cache does here what a tile does on the Tensor Cores.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/gather_vector.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/format/arithmetic.h"
#include "kernels/format/gather_program.h"

namespace tilegraph::kernels::cuda {
namespace {

using Program = GatherProgram;
constexpr int kStrandThreads = kWarpSize / Program::kStrands;
static_assert(Program::kBatchSteps == kStrandThreads, "each thread holds one word of a batch");
static_assert(kStrandThreads * kPacketBytes == kGatherSliceBytes);

enum class Mode {
  kPlain,     // a sum without weights or options
  kWeighted,  // a sum with float32 weights and no options
  kSum,       // any other sum or mean
  kExtreme,   // a maximum or a minimum
};

// What a thread holds of one batch.
template <typename Sum>
struct Batch {
  Lanes<int32_t, Program::kBatchSteps> words;  // of its strand
  int32_t own_word;  // a strand's i-th thread looks up what else its i-th step needs
  Sum own_weight;

  template <Mode kMode>
  __device__ void Load(const DeviceProgram& program, int index) {
    const int lane = threadIdx.x % kWarpSize;
    const auto* strand = reinterpret_cast<const uint4*>(
        RowAt(program.words + lane / kStrandThreads * Program::kBatchSteps, index,
              4 * Program::kBatchWords));
    words = BitCast<decltype(words)>(Lanes<uint4, 2>{{__ldg(strand), __ldg(strand + 1)}});
    const auto own = [&]<typename Element>(const Element* array) {
      return __ldg(RowAt(array + lane, index, sizeof(Element) * Program::kBatchWords));
    };
    if (kMode >= Mode::kSum) own_word = own(program.words);
    if (kMode == Mode::kPlain || (kMode != Mode::kWeighted && program.values == nullptr)) {
      own_weight = 1;
    } else if (kMode == Mode::kWeighted || program.value_type == DType::kFloat32) {
      own_weight = own(static_cast<const float*>(program.values));
    } else {
      own_weight = own(static_cast<const double*>(program.values));
    }
  }
};

// One thread's part in running batches on one slice of the width.
template <typename T, Mode kMode, bool kAligned>
class Strand {
  using Sum = SumOf<T>;
  using Group = Lanes<uint4, Program::kGroupSteps>;
  static constexpr bool kOptions = kMode >= Mode::kSum;

 public:
  __device__ Strand(const Product& product, const Source& source, int slice)
      : product_(product),
        source_(source),
        feature_((slice * kStrandThreads + threadIdx.x % kStrandThreads) * kPacketSize<T>),
        // Threads past the width repeat the row's last packet, which spares a test on each load.
        x_(static_cast<const T*>(source.x) + min(feature_, product.padded_width - kPacketSize<T>)) {
    asm("" : "+l"(x_));  // or the compiler works it out again for every load
    Clear();
  }

  // Calls `load_next` once the batch's rows of X have been asked for. It may overwrite the batch.
  template <typename LoadNext>
  __device__ void Run(const Batch<Sum>& batch, LoadNext load_next) {
    const Sum factor = kOptions ? FactorOf(batch) : batch.own_weight;
    const uint32_t present = kOptions ? PresentIn(batch) : 0;
    const int32_t* words = batch.words.at;
    const int32_t first_end = words[Program::kGroupSteps - 1],
                  second_end = words[Program::kBatchSteps - 1];
    const Group first = Load(words);
    if constexpr (kAligned) {
      const Group second = Load(words + Program::kGroupSteps);
      load_next();
      Finish(0, first, factor, present, first_end);
      Finish(Program::kGroupSteps, second, factor, present, second_end);
    } else {  // the registers hold one group's elements at a time
      Finish(0, first, factor, present, first_end);
      const Group second = Load(words + Program::kGroupSteps);
      load_next();
      Finish(Program::kGroupSteps, second, factor, present, second_end);
    }
  }

 private:
  __device__ static Sum Merge(Sum a, Sum b) {
    return kMode == Mode::kExtreme ? Largest(a, b) : a + b;
  }
  __device__ bool StoresToY(int32_t word) const {
    return static_cast<uint32_t>(Program::Destination(word)) < product_.rows;
  }

  __device__ void Clear() {
    sums_ = Sums<T>::All(kMode == Mode::kExtreme ? -INFINITY : 0);
    entries_ = 0;
  }

  // Bit i: this strand's step i is an entry.
  __device__ static uint32_t PresentIn(const Batch<Sum>& batch) {
    return __ballot_sync(kWholeWarp, batch.own_word >= 0) >>
           (threadIdx.x % kWarpSize / kStrandThreads * kStrandThreads);
  }

  // A step that stores has no factor to look up, and asks for the terms of its row instead.
  __device__ Sum FactorOf(const Batch<Sum>& batch) const {
    const SpmmArgs& args = product_.args;
    if (StoresToY(batch.own_word)) {
      RowTerms<T>::Prefetch(args, Program::Destination(batch.own_word),
                            min(feature_, args.width - 1));
    }
    const Sum scale = batch.own_word >= 0 ? ScaleAt<T>(args.column_scale, batch.own_word) : 0;
    return (kMode == Mode::kExtreme && args.reduce == Reduce::kMin ? -scale : scale) *
           batch.own_weight;
  }

  // A step without a column gives zeros.
  __device__ Group Load(const int32_t* words) const {
    const auto each = [&](auto load) {
      Group packets;
#pragma unroll
      for (int i = 0; i < Program::kGroupSteps; ++i) {
        packets.at[i] = load(words[i], RowAt(x_, words[i], source_.row_bytes));
      }
      return packets;
    };
    if constexpr (kAligned)
      return each([](int32_t word, const T* from) { return LoadPacketUnlessNegative(word, from); });
    const int bytes = (product_.args.width - feature_) * sizeof(T);
    return WithWidestUnit<T>(source_.row_bytes, [&]<typename Unit>(Unit) {
      return each([&](int32_t word, const T* from) {
        return LoadUnits<Unit>(from, word >= 0 ? bytes : 0);
      });
    });
  }

  __device__ void Finish(int first_step, const Group& packets, Sum own_factor, uint32_t present,
                         int32_t last_word) {
#pragma unroll
    for (int i = 0; i < Program::kGroupSteps; ++i) {
      const int step = first_step + i;
      const Sum factor =
          kMode == Mode::kPlain ? 1 : __shfl_sync(kWholeWarp, own_factor, step, kStrandThreads);
      if (kMode == Mode::kExtreme && (present >> step & 1) == 0) continue;
      const Sums<T> terms = Widen<T>(packets.at[i]);
#pragma unroll
      for (int k = 0; k < kPacketSize<T>; ++k)
        sums_.at[k] = Merge(sums_.at[k], factor * terms.at[k]);
    }
    entries_ += __popc(present >> first_step & ((1 << Program::kGroupSteps) - 1));
    if (__any_sync(kWholeWarp, last_word < Program::kSkip)) Store(last_word);
  }

  __device__ void Store(int32_t word) {
    if (__any_sync(kWholeWarp, word == Program::kJoin)) {
#pragma unroll
      for (int distance = kStrandThreads; distance < kWarpSize; distance *= 2) {
#pragma unroll
        for (Sum& sum : sums_.at) sum = Merge(sum, __shfl_xor_sync(kWholeWarp, sum, distance));
        if (kOptions) entries_ += __shfl_xor_sync(kWholeWarp, entries_, distance);
      }
    }
    const SpmmArgs& args = product_.args;
    if (word < Program::kJoin && feature_ < args.width) {
      const int32_t row = Program::Destination(word);
      if (!StoresToY(word)) {
        PartialAt<T>(product_, row - product_.rows, feature_) = sums_;
      } else if constexpr (kOptions) {
        FinishRow<T>(args, row, feature_, sums_, entries_, RowTerms<T>::Load(args, row, feature_));
      } else {
        StoreToRow<T>(args, row, feature_, sums_, true);
      }
    }
    Clear();
  }

  const Product& product_;
  const Source& source_;
  const int feature_;
  const T* x_;
  Sums<T> sums_;
  int entries_;
};

// A block's bundles, which the warps of each of its slices claim in order.
struct BundleQueue {
  int32_t offsets[kMaxBundlesPerBlock + 1];
  uint32_t unclaimed[kMaxSlicesPerBlock];
  int count;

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
      const int bundle =
          Uniform(threadIdx.x % kWarpSize == 0 ? atomicInc(&unclaimed[slice], kMaxExtent) : 0);
      if (bundle >= count) return {};
      if (offsets[bundle] < offsets[bundle + 1]) return {offsets[bundle], offsets[bundle + 1]};
    }
  }
};

// Brings bundles into L2. Where they lie is known nearly enough before their offsets have arrived.
__device__ void PrefetchBundles(const DeviceProgram& program, int64_t first, int64_t most) {
  constexpr int kRequestWords = 16;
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

template <typename T, Mode kMode, bool kAligned>
__global__ void __launch_bounds__(1024, 1)
    GatherKernel(const __grid_constant__ Product product,
                 const __grid_constant__ DeviceProgram program,
                 const __grid_constant__ Source source, const GatherLaunch launch, int runs,
                 int slice_groups) {
  __shared__ BundleQueue queue;
  const BlockPlace place = PlaceOfBlock(runs, slice_groups, launch.slice_by_slice);
  const int first_bundle = place.part * launch.bundles_per_block;
  if (launch.prefetch) PrefetchBundles(program, first_bundle, launch.bundles_per_block);
  queue.Fill(program, first_bundle, launch.bundles_per_block);
  const int own_slice = threadIdx.x / kWarpSize & ((1 << launch.slice_shift) - 1);
  int2 batches = queue.Claim(own_slice);
  Batch<SumOf<T>> batch;
  batch.template Load<kMode>(program, batches.x);
  Strand<T, kMode, kAligned> strand(product, source,
                                    (place.slice << launch.slice_shift) + own_slice);
  AwaitEarlierKernels();
  while (batches.x < batches.y) {
    strand.Run(batch, [&] {
      if (++batches.x == batches.y) batches = queue.Claim(own_slice);
      batch.template Load<kMode>(program, batches.x);
    });
  }
}

template <typename T>
auto KernelFor(const Product& product, const DeviceProgram& program, const Source& source) {
  const SpmmArgs& args = product.args;
  const bool aligned = source.row_bytes % kPacketBytes == 0;
  if (args.reduce == Reduce::kMax || args.reduce == Reduce::kMin) {
    return aligned ? GatherKernel<T, Mode::kExtreme, true> : GatherKernel<T, Mode::kExtreme, false>;
  }
  if (product.plain_stores && args.column_scale == nullptr &&
      (program.values == nullptr || program.value_type == DType::kFloat32)) {
    return program.values == nullptr ? GatherKernel<T, Mode::kPlain, true>
                                     : GatherKernel<T, Mode::kWeighted, true>;
  }
  return aligned ? GatherKernel<T, Mode::kSum, true> : GatherKernel<T, Mode::kSum, false>;
}

}  // namespace

absl::Status Gather(const Product& product, const DeviceProgram& program, const Source& source,
                    const GatherLaunch& launch, const Queue& queue) {
  if (SumsVector(product.args)) return GatherVector(product, program, queue);
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    const int64_t runs = DivideUp(program.bundles, launch.bundles_per_block);
    const int64_t slice_groups =
        DivideUp(product.args.width, kStrandThreads * kPacketSize<T> << launch.slice_shift);
    return Launch(KernelFor<T>(product, program, source),
                  {runs * slice_groups, launch.warps * kWarpSize}, queue, product, program, source,
                  launch, runs, slice_groups);
  });
}

}  // namespace tilegraph::kernels::cuda
