#include <algorithm>

#include "kernels/cpu/algebra.h"
#include "kernels/cpu/instruction_sets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/amend.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilegraph::kernels::cpu::HWY_NAMESPACE {

constexpr int kRowLookahead = 4;
constexpr int64_t kRunTerms = 256;  // summed apart, so that rounding does not grow with a hub's row

template <typename T>
class Amender {
  using Sum = SumOf<T>;
  using Tag = hn::ScalableTag<Sum>;
  using Vector = hn::Vec<Tag>;
  static constexpr int kLanes = hn::MaxLanes(Tag());

 public:
  explicit Amender(const AmendArgs& args) : args_(args), product_(args.product) {}

  void Prefetch(int32_t index) const {
    PrefetchElements(At(product_.y, args_.rows[index], 0), product_.width);
    const int32_t* edits = args_.edits.offsets + 2 * index;
    for (int32_t entry = edits[0]; entry < edits[2]; ++entry) {
      PrefetchElements(At(product_.x, args_.edits.columns[entry], 0), product_.width);
    }
  }

  // Returns whether the result is accurate.
  bool Amend(int32_t index) const {
    const int32_t row = args_.rows[index], *edits = args_.edits.offsets + 2 * index;
    const Sum scale = ScaleAt<Sum>(product_.row_scale, row);
    Vector before = hn::Zero(Tag()), lost = before, after = before, rounding = before;
    for (int feature = 0; feature < product_.width; feature += kLanes) {
      Vector value = Load(product_.y, row, feature);
      before = hn::MulAdd(value, value, before);
      for (int32_t entry = edits[0]; entry < edits[2]; ++entry) {
        const auto [column, factor] = args_.TermOf<Sum>(args_.edits, entry);
        const Vector term = Scaled(scale * factor, product_.x, column, feature);
        if (entry < edits[1]) lost = hn::MulAdd(term, term, lost);
        value = entry < edits[1] ? hn::Sub(value, term) : hn::Add(value, term);
      }
      after = hn::MulAdd(value, value, after);
      Store(value, row, feature);
      if constexpr (sizeof(T) < sizeof(Sum)) {
        const Vector error = hn::Sub(Load(product_.y, row, feature), value);
        rounding = hn::MulAdd(error, error, rounding);
      }
    }
    return AmendedSquares<Sum>{Total(before), Total(lost), Total(after), Total(rounding)}
        .IsAccurate(product_.type);
  }

  void SumAgain(int32_t index) const {
    const int32_t row = args_.rows[index];
    const AmendArgs::Row entries(args_, index);
    for (int feature = 0; feature < product_.width; feature += kLanes) {
      Vector sum = hn::Zero(Tag());
      for (int64_t first = 0; first < entries.places(); first += kRunTerms) {
        Vector run = hn::Zero(Tag());
        for (int64_t i = first; i < std::min(first + kRunTerms, entries.places()); ++i) {
          const auto [column, factor] = entries.At<Sum>(i);
          if (column >= 0) run = hn::Add(run, Scaled(factor, product_.x, column, feature));
        }
        sum = hn::Add(sum, run);
      }
      sum = hn::Mul(sum, hn::Set(Tag(), ScaleAt<Sum>(product_.row_scale, row)));
      if (product_.self != nullptr) {
        sum = hn::Add(sum,
                      Scaled(ScaleAt<Sum>(product_.self_scale, row), product_.self, row, feature));
      }
      if (const auto* bias = static_cast<const Sum*>(product_.bias)) {
        sum = hn::Add(sum, LoadWidened(Tag(), bias + feature, product_.width - feature));
      }
      Store(sum, row, feature);
    }
  }

 private:
  static Sum Total(Vector vector) { return hn::ReduceSum(Tag(), vector); }

  const T* At(const void* dense, int64_t row, int feature) const {
    return static_cast<const T*>(dense) + row * product_.width + feature;
  }
  int LanesAt(int feature) const { return std::min(kLanes, product_.width - feature); }
  Vector Load(const void* dense, int32_t row, int feature) const {
    return LoadWidened(Tag(), At(dense, row, feature), LanesAt(feature));
  }
  Vector Scaled(Sum factor, const void* dense, int32_t row, int feature) const {
    return hn::Mul(hn::Set(Tag(), factor), Load(dense, row, feature));
  }
  void Store(Vector value, int32_t row, int feature) const {
    StoreNarrowed(value, const_cast<T*>(At(product_.y, row, feature)), LanesAt(feature));
  }

  const AmendArgs& args_;
  const SpmmArgs product_;
};

void AmendRows(const AmendArgs& args, int32_t begin, int32_t end) {
  WithElementType(args.product.type, [&]<typename T>(std::type_identity<T>) {
    const Amender<T> amender(args);
    for (int32_t index = begin; index < end; ++index) {
      if (index + kRowLookahead < end) amender.Prefetch(index + kRowLookahead);
      if (!amender.Amend(index)) amender.SumAgain(index);
    }
  });
}

}  // namespace tilegraph::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilegraph::kernels::cpu {

HWY_EXPORT(AmendRows);

void Run(const AmendArgs& args) {
  constexpr int32_t kChunkRows = 256;
  const int32_t count = args.count();
#pragma omp parallel for schedule(dynamic) if (count > 4 * kChunkRows)
  for (int32_t first = 0; first < count; first += kChunkRows) {
    HWY_DYNAMIC_DISPATCH(AmendRows)(args, first, std::min(first + kChunkRows, count));
  }
}

}  // namespace tilegraph::kernels::cpu
#endif
