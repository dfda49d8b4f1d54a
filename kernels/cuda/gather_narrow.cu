// Runs a GatherProgram on rows of X that fill only a part of a cache line. A strand then needs few
// threads, so a warp takes several consecutive batches in each turn, and a scan across its lanes
// hands each batch the sums that those before it left open.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/format/arithmetic.h"
#include "kernels/format/gather_program.h"

namespace tilegraph::kernels::cuda {
namespace {

using Program = GatherProgram;
constexpr int kWarps = 4;

template <typename Element>
using Steps = Lanes<Element, Program::kBatchSteps>;

// The first kSize sums of a packet, and how many entries they have.
template <typename T, int kSize>
struct Total {
  Sums<T> sums = Sums<T>::All(0);
  int entries = 0;

  __device__ void operator+=(const Total& other) {
#pragma unroll
    for (int k = 0; k < kSize; ++k) sums.at[k] += other.sums.at[k];
    entries += other.entries;
  }

  // The whole warp calls this together. Lanes wrap around.
  __device__ Total OfLane(int lane) const {
    Total other{.entries = __shfl_sync(kWholeWarp, entries, lane)};
#pragma unroll
    for (int k = 0; k < kSize; ++k) other.sums.at[k] = __shfl_sync(kWholeWarp, sums.at[k], lane);
    return other;
  }
};

// One thread's part: a packet of one strand of one batch in each turn.
template <typename T, int kSize>
class NarrowStrand {
  using Sum = SumOf<T>;
  using Own = Total<T, kSize>;

 public:
  __device__ NarrowStrand(const Product& product, const DeviceProgram& program,
                          const Source& source, int strand_lanes)
      : product_(product),
        program_(program),
        source_(source),
        strand_lanes_(strand_lanes),
        batch_lanes_(strand_lanes * Program::kStrands),
        feature_((Lane() & (strand_lanes - 1)) * kPacketSize<T>) {}

  __device__ void Run(int32_t first_batch, int32_t end_batch) {
    // Places count the strands of batches.
    const int shift = __ffs(strand_lanes_) - 1, per_turn = kWarpSize >> shift;
    const int64_t end = int64_t{end_batch} * Program::kStrands;
    int64_t place = int64_t{first_batch} * Program::kStrands + (Lane() >> shift);
    const auto words_at = [&](int64_t at) {
      return at < end ? StepsAt<int32_t>(program_.words, at) : Steps<int32_t>::All(Program::kSkip);
    };
    Steps<int32_t> next = words_at(place);
    AwaitEarlierKernels();
    for (; __any_sync(kWholeWarp, place < end); place += per_turn) {
      const Steps<int32_t> words = next;
      next = words_at(place + per_turn);
      Turn(words, FactorsOf(words, min(place, end - 1)));
    }
  }

 private:
  template <typename Element>
  __device__ static Steps<Element> StepsAt(const void* array, int64_t place) {
    return static_cast<const Steps<Element>*>(array)[place];
  }

  __device__ Steps<Sum> FactorsOf(const Steps<int32_t>& words, int64_t place) const {
    auto factors = Steps<Sum>::All(1);
    const auto scale = [&](auto factor_of) {
#pragma unroll
      for (int i = 0; i < Program::kBatchSteps; ++i) factors.at[i] *= factor_of(i);
    };
    if (program_.values != nullptr && program_.value_type == DType::kFloat32) {
      scale([weights = StepsAt<float>(program_.values, place)](int i) { return weights.at[i]; });
    } else if (program_.values != nullptr) {
      scale([weights = StepsAt<double>(program_.values, place)](int i) { return weights.at[i]; });
    }
    if (const void* scales = product_.args.column_scale) {
      scale([&](int i) { return words.at[i] >= 0 ? ScaleAt<T>(scales, words.at[i]) : 0; });
    }
    return factors;
  }

  // A step without a column gives zeros.
  __device__ Steps<uint4> Load(const Steps<int32_t>& words) const {
    const T* x = static_cast<const T*>(source_.x) + feature_;
    const int bytes = min(product_.args.width - feature_, kSize) * int{sizeof(T)};
    const auto each = [&]<typename Unit>(Unit) {
      Steps<uint4> packets;
#pragma unroll
      for (int i = 0; i < Program::kBatchSteps; ++i) {
        packets.at[i] =
            LoadUnits<Unit>(RowAt(x, words.at[i], source_.row_bytes), words.at[i] >= 0 ? bytes : 0);
      }
      return packets;
    };
    if constexpr (kSize == 1) return each(T{});
    if (source_.row_bytes % kPacketBytes == 0) return each(uint4{});
    return WithWidestUnit<T>(source_.row_bytes, each);
  }

  __device__ void Turn(const Steps<int32_t>& words, const Steps<Sum>& factors) {
    const Steps<uint4> packets = Load(words);
    Own first, second;  // of the batch's two groups
#pragma unroll
    for (int i = 0; i < Program::kBatchSteps; ++i) {
      Own& group = i < Program::kGroupSteps ? first : second;
      const Sums<T> terms = Widen<T>(packets.at[i]);
      if (words.at[i] < 0) continue;
#pragma unroll
      for (int k = 0; k < kSize; ++k) group.sums.at[k] += factors.at[i] * terms.at[k];
      ++group.entries;
    }
    const int32_t first_word = words.at[Program::kGroupSteps - 1];
    const int32_t second_word = words.at[Program::kBatchSteps - 1];
    const bool first_closes = first_word < Program::kSkip;
    const bool second_closes = second_word < Program::kSkip;

    first += carried_;
    if (!first_closes) second += first;
    const Own earlier = HandOn(second_closes ? Own() : second, first_closes || second_closes);
    first += earlier;
    if (!first_closes) second += earlier;
    Store(first_word, first);
    Store(second_word, second);
  }

  // `open` is what this thread's batch leaves for the next. Returns what the turn's earlier batches
  // leave for this one, and keeps what the last leaves for the next turn.
  __device__ Own HandOn(Own open, bool closes) {
#pragma unroll 1
    for (int distance = batch_lanes_; distance < kWarpSize; distance *= 2) {
      const Own before = open.OfLane(Lane() - distance);
      const bool closed_before = __shfl_sync(kWholeWarp, closes, Lane() - distance);
      if (Lane() >= distance && !closes) open += before, closes = closed_before;
    }
    const Own before = open.OfLane(Lane() - batch_lanes_);
    const bool leads = Lane() < batch_lanes_;
    carried_ = leads ? before : Own();
    return leads ? Own() : before;
  }

  // Carries out the last word of a group. The whole warp calls it together.
  __device__ void Store(int32_t word, Own total) const {
    if (const uint32_t joining = __ballot_sync(kWholeWarp, word == Program::kJoin)) {
      const bool joins = joining >> (Lane() | (batch_lanes_ - 1)) & 1;  // as its last strand does
#pragma unroll
      for (int strands = 1; strands < Program::kStrands; strands *= 2) {
        const Own other = total.OfLane(Lane() ^ strands * strand_lanes_);
        if (joins) total += other;
      }
    }
    if (word >= Program::kJoin || feature_ >= product_.args.width) return;
    const int32_t row = Program::Destination(word);
    if (row < product_.rows) {
      LoadAndFinishRow<T>(product_, row, feature_, total.sums, total.entries);
    } else {
      PartialAt<T>(product_, row - product_.rows, feature_) = total.sums;
    }
  }

  const Product& product_;
  const DeviceProgram& program_;
  const Source& source_;
  const int strand_lanes_, batch_lanes_, feature_;
  Own carried_;
};

template <typename T, int kSize>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    NarrowKernel(Product product, const DeviceProgram program, const Source source,
                 NarrowLaunch launch) {
  // They are so already. As constants, they drop most of the code.
  if (kSize == 1) product.args.width = launch.strand_lanes = 1, product.plain_stores = false;
  const int64_t run = int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize;
  const auto start_of = [&](int64_t index) {
    return __ldg(program.bundle_offsets +
                 min(index * launch.bundles_per_warp, int64_t{program.bundles}));
  };
  NarrowStrand<T, kSize>(product, program, source, launch.strand_lanes)
      .Run(start_of(run), start_of(run + 1));
}

}  // namespace

absl::Status GatherNarrow(const Product& product, const DeviceProgram& program,
                          const Source& source, const NarrowLaunch& launch, const Queue& queue) {
  const int64_t blocks = DivideUp(program.bundles, kWarps * launch.bundles_per_warp);
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    return Launch(product.args.width == 1 ? NarrowKernel<T, 1> : NarrowKernel<T, kPacketSize<T>>,
                  {blocks, kWarps * kWarpSize}, queue, product, program, source, launch);
  });
}

}  // namespace tilegraph::kernels::cuda
