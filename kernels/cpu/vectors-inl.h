// Moves rows of any float type to and from vectors. Highway includes this once per instruction set.
#if defined(TILEGRAPH_KERNELS_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEGRAPH_KERNELS_CPU_VECTORS_INL_H_
#undef TILEGRAPH_KERNELS_CPU_VECTORS_INL_H_
#else
#define TILEGRAPH_KERNELS_CPU_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <type_traits>

#include "kernels/format/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace tilegraph::kernels::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Calls function(std::type_identity<T>()) with the element type T that a real `type` names.
template <typename Function>
void WithElementType(DType type, Function function) {
  if (type == DType::kFloat16) return function(std::type_identity<hwy::float16_t>());
  if (type == DType::kBFloat16) return function(std::type_identity<hwy::bfloat16_t>());
  if (type == DType::kFloat32) return function(std::type_identity<float>());
  function(std::type_identity<double>());
}

template <typename T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Of SpmmArgs' scales, where null stands for ones.
template <typename Sum>
HWY_INLINE Sum ScaleAt(const void* scales, int32_t index) {
  return scales == nullptr ? 1 : static_cast<const Sum*>(scales)[index];
}

// The first `count` elements at `from`, or as many as a vector holds.
template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> LoadWidened(Tag tag, const T* from, int count) {
  const hn::Rebind<T, Tag> narrow;
  // Where masks are cheap, the branch is for the compiler alone.
  const bool whole =
      (HWY_MEM_OPS_MIGHT_FAULT || __builtin_constant_p(count)) && count >= int{hn::MaxLanes(tag)};
  const auto loaded = whole ? hn::LoadU(narrow, from) : hn::LoadN(narrow, from, count);
  if constexpr (std::is_same_v<T, hn::TFromD<Tag>>) {
    return loaded;
  } else {
    return hn::PromoteTo(tag, loaded);
  }
}

template <typename Vector, typename T>
HWY_INLINE void StoreNarrowed(Vector value, T* to, int count) {
  constexpr int kLanes = hn::MaxLanes(hn::DFromV<Vector>());
  const hn::Rebind<T, hn::DFromV<Vector>> narrow;
  if constexpr (std::is_same_v<T, hn::TFromV<Vector>>) {
    count >= kLanes ? hn::StoreU(value, narrow, to) : hn::StoreN(value, narrow, to, count);
  } else if constexpr (std::is_same_v<T, hwy::float16_t> && HWY_TARGET > HWY_AVX2 && HWY_ARCH_X86) {
    // Without F16C, Highway's vector conversion truncates, and loses infinities.
    for (int i = 0; i < std::min(count, kLanes); ++i) {
      to[i] = hwy::F16FromF32(hn::ExtractLane(value, i));
    }
  } else {
    hn::StoreN(hn::DemoteTo(narrow, value), narrow, to, count);
  }
}

template <typename T>
HWY_INLINE void PrefetchElements(const T* first, int64_t count) {
  for (int64_t at = 0; at < count; at += 64 / sizeof(T)) __builtin_prefetch(first + at);
  __builtin_prefetch(first + count - 1);  // they may start anywhere in a line
}

// Four sums grow side by side, so that additions overlap.
template <typename T>
HWY_INLINE SumOf<T> Dot(const T* x, const T* y, int count) {
  const hn::ScalableTag<SumOf<T>> tag;
  constexpr int kLanes = hn::MaxLanes(tag);
  const auto add = [&](auto sum, int at, int lanes) HWY_ATTR {
    return hn::MulAdd(LoadWidened(tag, x + at, lanes), LoadWidened(tag, y + at, lanes), sum);
  };
  auto a = hn::Zero(tag), b = a, c = a, d = a;
  int at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
    a = add(a, at, kLanes);
    b = add(b, at + kLanes, kLanes);
    c = add(c, at + 2 * kLanes, kLanes);
    d = add(d, at + 3 * kLanes, kLanes);
  }
  for (; at < count; at += kLanes) a = add(a, at, std::min(kLanes, count - at));
  return hn::ReduceSum(tag, hn::Add(hn::Add(a, b), hn::Add(c, d)));
}

// As in PyTorch, a NaN wins.
template <typename Vector>
HWY_INLINE Vector Largest(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a);
}

}  // namespace tilegraph::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
