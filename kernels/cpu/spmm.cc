#include "kernels/cpu/spmm.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

// Highway compiles the rest of this file once per instruction set, and picks one at run time.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/spmm.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilegraph::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Longer rows are summed in segments that are added in double, so that rounding does not grow
// with the degree.
constexpr int kSegment = 256;
constexpr int kPrefetchEntries = 6;
constexpr int64_t kElementsPerTask = 1 << 17;

// Multiplies rows of the matrix with x, whose elements are T. One thread uses one of these.
template <typename T>
class RowMultiplier {
  using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;
  using Tag = hn::ScalableTag<Sum>;
  using Vector = hn::Vec<Tag>;
  static constexpr int kLanes = hn::MaxLanes(Tag());

 public:
  RowMultiplier(const CsrView& matrix, const SpmmArgs& args)
      : matrix_(matrix), args_(args), result_(args.width + kLanes) {
    factors_.fill(1);
  }

  void Multiply(int32_t row) {
    const int32_t begin = matrix_.offsets[row];
    const int32_t count = matrix_.offsets[row + 1] - begin;
    if (args_.reduce == Reduce::kMax || args_.reduce == Reduce::kMin) {
      ReduceRow<true>(begin, count);
    } else {
      ReduceRow<false>(begin, count);
    }
    Store(row, count);
  }

 private:
  template <typename From>
  static HWY_INLINE Vector Load(const From* from, int count) {
    const hn::Rebind<From, Tag> tag;
    const auto loaded = count >= kLanes ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
    if constexpr (std::is_same_v<From, Sum>) {
      return loaded;
    } else {
      return hn::PromoteTo(Tag(), loaded);
    }
  }

  // As in PyTorch, a NaN wins.
  template <typename V>
  static HWY_INLINE V Largest(V a, V b) {
    return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a);
  }

  template <bool kExtreme>
  HWY_INLINE void ReduceRow(int32_t begin, int32_t count) {
    if (count == 0) return std::fill(result_.begin(), result_.end(), 0);
    ReduceSegment<kExtreme>(begin, std::min(count, kSegment));
    if (count <= kSegment) return;
    total_.assign(result_.begin(), result_.end());
    for (int32_t done = kSegment; done < count; done += kSegment) {
      ReduceSegment<kExtreme>(begin + done, std::min(count - done, kSegment));
#pragma omp simd
      for (int k = 0; k < args_.width; ++k) {
        const double a = total_[k], b = result_[k];
        total_[k] = kExtreme ? (b > a || b != b ? b : a) : a + b;
      }
    }
    std::ranges::copy(total_, result_.begin());
  }

  template <bool kExtreme>
  void ReduceSegment(int32_t begin, int count) {
    SetFactors(begin, count);
    int k = 0;
    for (; k + 8 * kLanes <= args_.width; k += 8 * kLanes) ReduceSlab<kExtreme, 8>(begin, count, k);
    if (k + 4 * kLanes <= args_.width) k += ReduceSlab<kExtreme, 4>(begin, count, k);
    if (k + 2 * kLanes <= args_.width) k += ReduceSlab<kExtreme, 2>(begin, count, k);
    if (k + kLanes <= args_.width) k += ReduceSlab<kExtreme, 1>(begin, count, k);
    if (k < args_.width) ReduceSlab<kExtreme, 1>(begin, count, k, args_.width - k);
  }

  // A minimum is the negated maximum of the negated terms.
  Sum Sign() const { return args_.reduce == Reduce::kMin ? -1 : 1; }

  HWY_INLINE void SetFactors(int32_t begin, int count) {
    const void* weights = args_.weighted ? matrix_.values : nullptr;
    const auto* scales = static_cast<const Sum*>(args_.column_scale);
    if (weights == nullptr && scales == nullptr && Sign() == 1) return;
    for (int i = 0; i < count; ++i) {
      Sum factor = Sign();
      if (scales != nullptr) factor *= scales[matrix_.columns[begin + i]];
      if (weights != nullptr) {
        factor *= matrix_.value_type == DType::kFloat32
                      ? static_cast<const float*>(weights)[begin + i]
                      : static_cast<Sum>(static_cast<const double*>(weights)[begin + i]);
      }
      factors_[i] = factor;
    }
  }

  // Reduces kVectors vectors of each row of x, from element `k` on, in registers.
  template <bool kExtreme, int kVectors>
  HWY_INLINE int ReduceSlab(int32_t begin, int count, int k, int lanes = kLanes) {
    const T* x = static_cast<const T*>(args_.x) + k;
    const int64_t width = args_.width;
    const int32_t* columns = matrix_.columns + begin;
    const int last = matrix_.entries - 1 - begin;
    Vector sums[kVectors];
#pragma GCC unroll 8
    for (Vector& sum : sums) sum = kExtreme ? hn::Neg(hn::Inf(Tag())) : hn::Zero(Tag());
    for (int i = 0; i < count; ++i) {
      const T* ahead = x + columns[std::min(i + kPrefetchEntries, last)] * width;
#pragma GCC unroll 8
      for (int at = 0; at < kVectors * kLanes; at += 64 / sizeof(T)) __builtin_prefetch(ahead + at);
      const T* source = x + columns[i] * width;
      const Vector factor = hn::Set(Tag(), factors_[i]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const Vector term = Load(source + v * kLanes, lanes);
        sums[v] =
            kExtreme ? Largest(sums[v], hn::Mul(factor, term)) : hn::MulAdd(factor, term, sums[v]);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], Tag(), &result_[k + v * kLanes]);
    return kVectors * kLanes;
  }

  HWY_INLINE void Store(int32_t row, int32_t count) {
    const auto scale_of = [&](const void* scales) {
      return scales == nullptr ? Sum{1} : static_cast<const Sum*>(scales)[row];
    };
    Sum scale = scale_of(args_.row_scale);
    if (count > 0) scale *= args_.reduce == Reduce::kMean ? Sum{1} / count : Sign();
    const Vector self_scale = hn::Set(Tag(), scale_of(args_.self_scale));
    const auto* self = static_cast<const T*>(args_.self);
    const auto* bias = static_cast<const Sum*>(args_.bias);
    const int64_t start = int64_t{row} * args_.width;
    T* y = static_cast<T*>(args_.y) + start;
    for (int k = 0; k < args_.width; k += kLanes) {
      const int lanes = args_.width - k;
      Vector value = hn::Mul(hn::Set(Tag(), scale), hn::LoadU(Tag(), &result_[k]));
      if (self != nullptr) value = hn::MulAdd(self_scale, Load(self + start + k, lanes), value);
      if (bias != nullptr) value = hn::Add(value, Load(bias + k, lanes));
      if (args_.activation == Activation::kRelu) value = Largest(hn::Zero(Tag()), value);
      Narrow(value, y + k, lanes);
    }
  }

  static HWY_INLINE void Narrow(Vector value, T* to, int count) {
    const hn::Rebind<T, Tag> tag;
    if constexpr (std::is_same_v<T, Sum>) {
      count >= kLanes ? hn::StoreU(value, tag, to) : hn::StoreN(value, tag, to, count);
    } else if constexpr (std::is_same_v<T, hwy::float16_t> && HWY_TARGET > HWY_AVX2 &&
                         HWY_ARCH_X86) {
      // Without F16C, Highway's vector conversion truncates, and loses infinities.
      for (int i = 0; i < std::min(count, kLanes); ++i) {
        to[i] = hwy::F16FromF32(hn::ExtractLane(value, i));
      }
    } else {
      hn::StoreN(hn::DemoteTo(tag, value), tag, to, count);
    }
  }

  const CsrView matrix_;
  const SpmmArgs args_;
  std::array<Sum, kSegment> factors_;
  std::vector<Sum> result_;
  std::vector<double> total_;
};

template <typename T>
void MultiplyRows(const CsrView& matrix, std::span<const int32_t> row_order, const SpmmArgs& args) {
  const int64_t elements = (int64_t{matrix.entries} + matrix.rows) * std::max(args.width, 16);
  const int rows_per_task =
      std::clamp<int64_t>(matrix.rows / (1 + elements / kElementsPerTask), 1, matrix.rows);
#pragma omp parallel if (elements > 2 * kElementsPerTask)
  {
    RowMultiplier<T> multiplier(matrix, args);
#pragma omp for schedule(dynamic, rows_per_task) nowait
    for (int32_t i = 0; i < matrix.rows; ++i) {
      multiplier.Multiply(row_order.empty() ? i : row_order[i]);
    }
  }
}

void MultiplyAnyType(const CsrView& matrix, std::span<const int32_t> row_order,
                     const SpmmArgs& args) {
  switch (args.type) {
    case DType::kFloat16:
      return MultiplyRows<hwy::float16_t>(matrix, row_order, args);
    case DType::kBFloat16:
      return MultiplyRows<hwy::bfloat16_t>(matrix, row_order, args);
    case DType::kFloat32:
      return MultiplyRows<float>(matrix, row_order, args);
    default:
      return MultiplyRows<double>(matrix, row_order, args);
  }
}

}  // namespace tilegraph::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilegraph::kernels::cpu {

HWY_EXPORT(MultiplyAnyType);

void Spmm(const CsrView& matrix, std::span<const int32_t> row_order, const SpmmArgs& args) {
  if (matrix.rows == 0 || args.width == 0) return;
  HWY_DYNAMIC_DISPATCH(MultiplyAnyType)(matrix, row_order, args);
}

}  // namespace tilegraph::kernels::cpu
#endif
