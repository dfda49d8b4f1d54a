#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/format/gather_program.h"

// How a warp runs the batches of a GatherProgram. Eight threads form a strand and cover one cache
// line of a row.
namespace tilegraph::kernels::cuda::gather {

using Program = GatherProgram;
inline constexpr int kStrandThreads = kWarpSize / Program::kStrands;
static_assert(Program::kBatchSteps == kStrandThreads, "each thread holds one word of a batch");
static_assert(kStrandThreads * kPacketBytes == kGatherSliceBytes);

// The first thread of the strand, in its warp.
__device__ inline int StrandStart() { return Lane() / kStrandThreads * kStrandThreads; }

enum class Mode {
  kPlain,     // a sum without weights or options
  kWeighted,  // a sum with float32 weights and no options
  kSum,       // any other sum or mean
  kExtreme,   // a maximum or a minimum
};

enum class Loads {
  kUnaligned,  // rows of X are not whole packets
  kAligned,
  kMarked,  // and L2 is told of last uses
};

// What a thread holds of one batch: a strand's i-th thread looks up all that its i-th step needs.
template <typename Sum>
struct Batch {
  int32_t word;
  Sum weight;
  uint32_t last_uses = 0;  // of the whole batch

  template <Mode kMode, Loads kLoads>
  __device__ void Load(const DeviceProgram& program, int index) {
    const auto own = [&]<typename Element>(const Element* array) {
      return __ldg(RowAt(array + Lane(), index, sizeof(Element) * Program::kBatchWords));
    };
    word = own(program.words);
    if (kLoads == Loads::kMarked) last_uses = __ldg(program.last_uses + index);
    if (kMode == Mode::kPlain || (kMode != Mode::kWeighted && program.values == nullptr)) {
      weight = 1;
    } else if (kMode == Mode::kWeighted || program.value_type == DType::kFloat32) {
      weight = own(static_cast<const float*>(program.values));
    } else {
      weight = own(static_cast<const double*>(program.values));
    }
  }
};

// Where a warp's threads tell each other what they have looked up. Shared memory hands a strand
// four values in half the time that global memory or shuffles take.
template <typename Value>
struct alignas(kPacketBytes) Board {
  using Group = Lanes<Value, Program::kGroupSteps>;
  Value values[kWarpSize];

  __device__ void Post(Value value) {
    __syncwarp();
    values[Lane()] = value;
    __syncwarp();
  }
  __device__ Group Read(int first_step) const {
    return reinterpret_cast<const Group&>(values[StrandStart() + first_step]);
  }
};

template <typename Sum>
struct Boards {
  Board<int32_t> words;
  Board<Sum> factors;
};

// One thread's part in running batches on one slice of the width.
template <typename T, Mode kMode, Loads kLoads>
class Strand {
  using Sum = SumOf<T>;
  static constexpr bool kOptions = kMode >= Mode::kSum;
  struct Group {
    uint4 packets[Program::kGroupSteps];
    int32_t last_word;
  };

 public:
  __device__ Strand(const Product& product, const Source& source, int slice, Boards<Sum>& boards)
      : product_(product),
        source_(source),
        boards_(boards),
        feature_((slice * kStrandThreads + threadIdx.x % kStrandThreads) * kPacketSize<T>),
        // Threads past the width repeat the row's last packet, which spares a test on each load.
        x_(Pinned(static_cast<const T*>(source.x) +
                  min(feature_, product.padded_width - kPacketSize<T>))) {
    Clear();
  }

  // Calls `load_next` as early as it can, since the next batch is never in L1.
  template <typename LoadNext>
  __device__ void Run(const Batch<Sum> batch, LoadNext load_next) {
    const Sum factor = kOptions ? FactorOf(batch) : batch.weight;
    const uint32_t present =
        kOptions ? __ballot_sync(kWholeWarp, batch.word >= 0) >> StrandStart() : 0;
    const uint32_t last_uses = batch.last_uses >> StrandStart();
    boards_.words.Post(batch.word);
    load_next();
    const Group first = Load(0, last_uses);
    Group second;
    // The other kinds of load have the registers for only one group at a time.
    if (kLoads == Loads::kAligned) second = Load(Program::kGroupSteps, last_uses);
    if (kMode != Mode::kPlain) boards_.factors.Post(factor);
    Finish(0, first, present);
    if (kLoads != Loads::kAligned) second = Load(Program::kGroupSteps, last_uses);
    Finish(Program::kGroupSteps, second, present);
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

  // A step that stores has no factor to look up, and asks for the terms of its row instead.
  __device__ Sum FactorOf(const Batch<Sum>& batch) const {
    const SpmmArgs& args = product_.args;
    if (StoresToY(batch.word)) {
      RowTerms<T>::Prefetch(args, Program::Destination(batch.word), min(feature_, args.width - 1));
    }
    const Sum scale = batch.word >= 0 ? ScaleAt<T>(args.column_scale, batch.word) : 0;
    return (kMode == Mode::kExtreme && args.reduce == Reduce::kMin ? -scale : scale) * batch.weight;
  }

  // A step without a column gives zeros.
  __device__ Group Load(int first_step, uint32_t last_uses) const {
    const auto words = boards_.words.Read(first_step);
    const auto each = [&](auto load) {
      Group group{.last_word = words.at[Program::kGroupSteps - 1]};
#pragma unroll
      for (int i = 0; i < Program::kGroupSteps; ++i) {
        group.packets[i] = load(i, RowAt(x_, words.at[i], source_.row_bytes));
      }
      return group;
    };
    if constexpr (kLoads == Loads::kAligned) {
      return each(
          [&](int i, const T* from) { return LoadPacketUnlessNegative(words.at[i], from); });
    } else if constexpr (kLoads == Loads::kMarked) {
      return each([&](int i, const T* from) {
        const bool last = last_uses & 1U << (first_step + i);
        // Two loads into the same registers would wait for each other.
        const uint4 a = LoadPacketUnlessNegative(last ? -1 : words.at[i], from);
        const uint4 b = LoadLastUseUnlessNegative(last ? words.at[i] : -1, from);
        return uint4{a.x | b.x, a.y | b.y, a.z | b.z, a.w | b.w};
      });
    } else {
      const int bytes = (product_.args.width - feature_) * sizeof(T);
      return WithWidestUnit<T>(source_.row_bytes, [&]<typename Unit>(Unit) {
        return each([&](int i, const T* from) {
          return LoadUnits<Unit>(from, words.at[i] >= 0 ? bytes : 0);
        });
      });
    }
  }

  // Bit i of `present`: step i is an entry.
  __device__ void Finish(int first_step, const Group& group, uint32_t present) {
    const auto factors =
        kMode == Mode::kPlain ? Board<Sum>::Group::All(1) : boards_.factors.Read(first_step);
#pragma unroll
    for (int i = 0; i < Program::kGroupSteps; ++i) {
      if (kMode == Mode::kExtreme && (present >> (first_step + i) & 1) == 0) continue;
      const Sums<T> terms = Widen<T>(group.packets[i]);
#pragma unroll
      for (int k = 0; k < kPacketSize<T>; ++k)
        sums_.at[k] = Merge(sums_.at[k], factors.at[i] * terms.at[k]);
    }
    if (kOptions) entries_ += __popc(present >> first_step & ((1 << Program::kGroupSteps) - 1));
    if (__any_sync(kWholeWarp, group.last_word < Program::kSkip)) Store(group.last_word);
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
  Boards<Sum>& boards_;
  const int feature_;
  const T* x_;
  Sums<T> sums_;
  int entries_;
};

}  // namespace tilegraph::kernels::cuda::gather
