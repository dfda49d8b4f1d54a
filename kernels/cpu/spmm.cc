#include "kernels/cpu/spmm.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/cpu/instruction_sets.h"
#include "kernels/format/weight_of.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/spmm.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/cache_control.h>

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilegraph::kernels::cpu::HWY_NAMESPACE {

// A larger y does not stay in the cores' own caches, so it is written past them.
constexpr int64_t kCachedBytes = 4 << 20;
constexpr size_t kLoneRows = 32;  // at a time, so that their rows of x stay cached between slabs
constexpr size_t kRowLookahead = 8;

// A short row takes less time to sum than to ask after every option, so the plainest products have
// code of their own.
enum class Form {
  kOnes,     // the sum of rows of x, and nothing more
  kWeights,  // the same with float32 weights
  kFused,    // any other sum or mean
  kExtreme,  // a minimum is the negated maximum of the negated terms
};

Form FormOf(const CsrView& matrix, const SpmmArgs& args) {
  if (args.reduce == Reduce::kMax || args.reduce == Reduce::kMin) return Form::kExtreme;
  if (args.reduce == Reduce::kMean || args.row_scale != nullptr || args.column_scale != nullptr ||
      args.self != nullptr || args.bias != nullptr || args.activation != Activation::kNone) {
    return Form::kFused;
  }
  if (!args.weighted || matrix.values == nullptr) return Form::kOnes;
  return matrix.value_type == DType::kFloat32 ? Form::kWeights : Form::kFused;
}

// Multiplies batches with x, whose elements are T.
template <typename T, Form kForm, int kMostLanes = HWY_MAX_BYTES>
class Multiplier {
  static constexpr bool kExtreme = kForm == Form::kExtreme, kPlain = kForm < Form::kFused;
  using Sum = SumOf<T>;
  using Tag = hn::CappedTag<Sum, kMostLanes>;
  using Vector = hn::Vec<Tag>;
  static constexpr int kLanes = hn::MaxLanes(Tag());
  static constexpr int kLineElements = 64 / sizeof(T);

  // The part of the width whose sums are in registers at once.
  template <int kVectors>
  struct Slab {
    Slab(int start, int width)
        : start(start), last_lanes(std::min(kLanes, width - start - (kVectors - 1) * kLanes)) {}

    int Lanes(int vector) const {
      return kLanes > 1 && vector == kVectors - 1 ? last_lanes : kLanes;
    }

    int start;
    int last_lanes;
  };

 public:
  Multiplier(const CsrView& matrix, const SpmmArgs& args)
      : matrix_(matrix),
        args_(args),
        sign_(args.reduce == Reduce::kMin ? -1 : 1),
        streams_(kLanes > 1 && args.width % kLanes == 0 &&
                 hn::IsAligned(Tag(), static_cast<Sum*>(args.y)) &&
                 int64_t{matrix.rows} * args.width * sizeof(T) > kCachedBytes) {}

  void Multiply(const Batch& batch) const {
    std::span<const int32_t> rows = batch.rows;
    std::span<const Run> runs = batch.runs;
    const int32_t* columns = batch.columns.data();
    const size_t lone_rows = runs.size() - (batch.group_ends.empty() ? 0 : batch.group_ends.back());
    for (int32_t begin = 0; const int32_t end : batch.group_ends) {
      const size_t count = std::min<size_t>(rows.size() - lone_rows, kGroupRows);
      columns = ForEachSlab([&](auto slab) HWY_ATTR {
        return MultiplyGroup(rows.first(count), runs.first(end - begin), columns, slab);
      });
      rows = rows.subspan(count);
      runs = runs.subspan(end - begin);
      begin = end;
    }
    while (!rows.empty()) {
      const size_t count = std::min(rows.size(), kLoneRows);
      columns = ForEachSlab([&](auto slab) HWY_ATTR {
        return MultiplyLoneRows(rows, runs.data(), count, columns, slab);
      });
      rows = rows.subspan(count);
      runs = runs.subspan(count);
    }
    if (streams_) hwy::FlushStream();
  }

 private:
  // Calls multiply(slab) across the width. Each call returns the end of the columns that it read.
  template <typename Function>
  HWY_INLINE const int32_t* ForEachSlab(const Function& multiply) const {
    if constexpr (kMostLanes == 1) {
      return multiply(Slab<1>(0, 1));
    } else {
      const int32_t* end = nullptr;
      for (int start = 0, width = args_.width; start < width;) {
        const int left = hwy::DivCeil(width - start, kLanes);
        const int vectors = left >= 8 ? 8 : std::min(left, 4);
        end = vectors == 8   ? multiply(Slab<8>(start, width))
              : vectors == 4 ? multiply(Slab<4>(start, width))
              : vectors == 3 ? multiply(Slab<3>(start, width))
              : vectors == 2 ? multiply(Slab<2>(start, width))
                             : multiply(Slab<1>(start, width));
        start += vectors * kLanes;
      }
      return end;
    }
  }

  HWY_INLINE int64_t Width() const { return kMostLanes > 1 ? args_.width : 1; }
  template <int kVectors>
  static HWY_INLINE int Start(Slab<kVectors> slab) {
    return kMostLanes > 1 ? slab.start : 0;
  }

  static HWY_INLINE Vector Nothing() {
    return kExtreme ? hn::Neg(hn::Inf(Tag())) : hn::Zero(Tag());
  }
  static HWY_INLINE Vector Join(Vector a, Vector b) {
    return kExtreme ? Largest(a, b) : hn::Add(a, b);
  }

  template <int kVectors>
  HWY_INLINE void Prefetch(const void* dense, int64_t row, Slab<kVectors> slab) const {
    if (kMostLanes == 1) return;  // the processor itself runs far enough ahead of so little work
    const T* first = static_cast<const T*>(dense) + row * Width() + Start(slab);
#pragma GCC unroll 8
    for (int at = 0; at < kVectors * kLanes; at += kLineElements) __builtin_prefetch(first + at);
    // A row may start anywhere in a line.
    __builtin_prefetch(first + (kVectors - 1) * kLanes + slab.last_lanes - 1);
  }

  // What Store will touch.
  template <int kVectors>
  HWY_INLINE void PrefetchRow(int32_t row, Slab<kVectors> slab) const {
    if (!kPlain && args_.self != nullptr) Prefetch(args_.self, row, slab);
    if (!streams_) Prefetch(args_.y, row, slab);
  }

  template <int kVectors>
  HWY_NOINLINE const int32_t* MultiplyGroup(std::span<const int32_t> rows,
                                            std::span<const Run> runs, const int32_t* columns,
                                            Slab<kVectors> slab) const {
    for (const int32_t row : rows) PrefetchRow(row, slab);
    Vector sums[kGroupRows][kVectors];
    columns = ReduceRuns(runs, columns, slab, sums);
    for (size_t i = 0; i < rows.size(); ++i) Store(rows[i], slab, sums[i]);
    return columns;
  }

  // The first `count` of the rows, which have a run each. The others are only prefetched.
  template <int kVectors>
  HWY_NOINLINE const int32_t* MultiplyLoneRows(std::span<const int32_t> rows, const Run* runs,
                                               size_t count, const int32_t* columns,
                                               Slab<kVectors> slab) const {
    const Multiplier own = *this;  // which stays in registers, as no store to y could change it
    const auto* values = static_cast<const char*>(matrix_.values);
    const int64_t value_bytes = SizeOf(matrix_.value_type);
    for (size_t i = 0; i < count; ++i) {
      const size_t later = std::min(i + kRowLookahead, rows.size() - 1);
      own.PrefetchRow(rows[later], slab);
      if (kForm != Form::kOnes && values != nullptr) {
        __builtin_prefetch(values + runs[later].first_value * value_bytes);
      }
      Vector sums[kVectors];
      own.ReduceRun(runs[i], columns, slab, sums);
      columns += runs[i].entries;
      own.Store(rows[i], slab, sums);
    }
    return columns;
  }

  // Many runs are summed in halves, so that rounding does not grow with their number either.
  template <int kVectors>
  const int32_t* ReduceRuns(std::span<const Run> runs, const int32_t* columns, Slab<kVectors> slab,
                            Vector (&sums)[kGroupRows][kVectors]) const {
    if (runs.size() > kRunEntries) {
      Vector later[kGroupRows][kVectors];
      columns = ReduceRuns(runs.first(runs.size() / 2), columns, slab, sums);
      columns = ReduceRuns(runs.subspan(runs.size() / 2), columns, slab, later);
      for (int i = 0; i < kGroupRows; ++i) {
        for (int v = 0; v < kVectors; ++v) sums[i][v] = Join(sums[i][v], later[i][v]);
      }
      return columns;
    }
#pragma GCC unroll 8
    for (auto& row : sums) {
#pragma GCC unroll 8
      for (Vector& sum : row) sum = Nothing();
    }
    for (const Run run : runs) {
      Vector shared[kVectors];
      ReduceRun(run, columns, slab, shared);
      columns += run.entries;
      for (unsigned rows = run.rows; rows != 0; rows &= rows - 1) {
        Vector* row = sums[std::countr_zero(rows)];
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) row[v] = Join(row[v], shared[v]);
      }
    }
    return columns;
  }

  template <int kVectors>
  HWY_INLINE void ReduceRun(Run run, const int32_t* columns, Slab<kVectors> slab,
                            Vector (&sums)[kVectors]) const {
    const T* x = static_cast<const T*>(args_.x) + Start(slab);
    const int64_t width = Width();
    const auto* scales = kPlain ? nullptr : static_cast<const Sum*>(args_.column_scale);
    const bool weighted = !kPlain && args_.weighted && matrix_.values != nullptr;
    const auto add = [&](int i, Vector* into) HWY_ATTR __attribute__((always_inline)) {
      const int32_t later = columns[i + kLookahead];
      Prefetch(args_.x, later, slab);
      if (scales != nullptr) __builtin_prefetch(scales + later);
      const T* source = x + columns[i] * width;
      Sum scale = kExtreme ? sign_ : 1;
      if (scales != nullptr) scale *= scales[columns[i]];
      if (weighted) scale *= WeightOf<Sum>(matrix_, run.first_value + i);
      if (kForm == Form::kWeights) {
        scale = static_cast<const float*>(matrix_.values)[run.first_value + i];
      }
      const Vector factor = hn::Set(Tag(), scale);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const Vector term = LoadWidened(Tag(), source + v * kLanes, slab.Lanes(v));
        into[v] =
            kExtreme ? Largest(into[v], hn::Mul(factor, term)) : hn::MulAdd(factor, term, into[v]);
      }
    };
#pragma GCC unroll 8
    for (Vector& sum : sums) sum = Nothing();
    int i = 0;
    if (kVectors == 1 && run.entries >= 4) {  // additions to one sum would wait for each other
      Vector b = Nothing(), c = b, d = b;
      for (; i + 4 <= run.entries; i += 4) {
        add(i, sums);
        add(i + 1, &b);
        add(i + 2, &c);
        add(i + 3, &d);
      }
      sums[0] = Join(Join(sums[0], b), Join(c, d));
    }
    for (; i < run.entries; ++i) add(i, sums);
  }

  template <int kVectors>
  HWY_INLINE void Store(int32_t row, Slab<kVectors> slab, Vector (&sums)[kVectors]) const {
    if constexpr (!kPlain) Finish(row, slab, sums);
    T* y = static_cast<T*>(args_.y) + row * Width() + Start(slab);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (std::is_same_v<T, Sum> && kLanes > 1) {
        if (streams_) {
          hn::Stream(sums[v], Tag(), y + v * kLanes);
          continue;
        }
      }
      StoreNarrowed(sums[v], y + v * kLanes, slab.Lanes(v));
    }
  }

  // Applies the options to a row's sums.
  template <int kVectors>
  HWY_INLINE void Finish(int32_t row, Slab<kVectors> slab, Vector (&sums)[kVectors]) const {
    const int32_t count =
        args_.reduce == Reduce::kSum ? 1 : matrix_.offsets[row + 1] - matrix_.offsets[row];
    const Sum share = kExtreme || count <= 1 ? sign_ : Sum{1} / count;
    const Vector scale = hn::Set(Tag(), share * ScaleAt<Sum>(args_.row_scale, row));
    const Vector self_scale = hn::Set(Tag(), ScaleAt<Sum>(args_.self_scale, row));
    const auto* self = static_cast<const T*>(args_.self);
    const auto* bias = static_cast<const Sum*>(args_.bias);
    const bool relu = args_.activation == Activation::kRelu;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const int feature = slab.start + v * kLanes, lanes = slab.Lanes(v);
      const int64_t at = int64_t{row} * args_.width + feature;
      Vector value = count == 0 ? hn::Zero(Tag()) : hn::Mul(scale, sums[v]);
      if (self != nullptr)
        value = hn::MulAdd(self_scale, LoadWidened(Tag(), self + at, lanes), value);
      if (bias != nullptr) value = hn::Add(value, LoadWidened(Tag(), bias + feature, lanes));
      sums[v] = relu ? Largest(hn::Zero(Tag()), value) : value;
    }
  }

  const CsrView matrix_;
  const SpmmArgs args_;
  const Sum sign_;
  const bool streams_;
};

template <typename T, Form kForm>
void MultiplyAs(const CsrView& matrix, const Batch& batch, const SpmmArgs& args) {
  // Even under a mask, the load of a whole vector would touch two cache lines for one element.
  if (args.width == 1) return Multiplier<T, kForm, 1>(matrix, args).Multiply(batch);
  Multiplier<T, kForm>(matrix, args).Multiply(batch);
}

void MultiplyBatch(const CsrView& matrix, const Batch& batch, const SpmmArgs& args) {
  WithElementType(args.type, [&]<typename T>(std::type_identity<T>) {
    const Form form = FormOf(matrix, args);
    if (form == Form::kExtreme) return MultiplyAs<T, Form::kExtreme>(matrix, batch, args);
    if constexpr (std::is_same_v<T, SumOf<T>>) {  // 16-bit types have their conversions to wait for
      if (form == Form::kOnes) return MultiplyAs<T, Form::kOnes>(matrix, batch, args);
      if (form == Form::kWeights) return MultiplyAs<T, Form::kWeights>(matrix, batch, args);
    }
    MultiplyAs<T, Form::kFused>(matrix, batch, args);
  });
}

}  // namespace tilegraph::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelElements = 1 << 18;

// Batches that follow each other share rows of X, so a thread's cache serves it best on one long
// stretch of them. Having finished its own, it helps with the others'.
struct alignas(128) Stretch {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

HWY_EXPORT(MultiplyBatch);

void Spmm(const CsrView& matrix, const RowGroups& groups, const SpmmArgs& args) {
  const int64_t batches = std::ssize(groups.batches);
  const int64_t elements = (int64_t{matrix.entries} + matrix.rows) * std::max(args.width, 16);
  const int threads = elements > kParallelElements && batches > 1 ? omp_get_max_threads() : 1;
  std::vector<Stretch> stretches(threads);
  for (int i = 0; i < threads; ++i) {
    stretches[i].next = batches * i / threads;
    stretches[i].end = batches * (i + 1) / threads;
  }
#pragma omp parallel if (threads > 1)
  for (int i = 0; i < threads; ++i) {
    Stretch& stretch = stretches[(omp_get_thread_num() + i) % threads];
    while (stretch.next < stretch.end) {  // reading first spares a finished stretch the write
      const int64_t at = stretch.next++;
      if (at >= stretch.end) break;
      HWY_DYNAMIC_DISPATCH(MultiplyBatch)(matrix, groups.batches[at], args);
    }
  }
}

}  // namespace tilegraph::kernels::cpu
#endif
