#pragma once

#include "kernels/cuda/packet.cuh"
#include "kernels/cuda/product.h"

// What happens to a packet of sums on its way to Y. `feature` is the index of its first element.
namespace tilegraph::kernels::cuda {

template <typename T>
__device__ inline SumOf<T> ScaleAt(const void* scales, int index) {
  return scales == nullptr ? 1 : __ldg(static_cast<const SumOf<T>*>(scales) + index);
}

template <typename T>
__device__ inline uint4 LoadFromRow(const SpmmArgs& args, const void* dense, int row, int feature) {
  return LoadPacket(RowAt(static_cast<const T*>(dense), row, args.width * sizeof(T)), feature,
                    args.width);
}

template <typename T>
__device__ inline Sums<T>& PartialAt(const Product& product, int partial, int feature) {
  return *reinterpret_cast<Sums<T>*>(static_cast<SumOf<T>*>(product.partials) +
                                     int64_t{partial} * product.padded_width + feature);
}

template <typename T>
__device__ inline void StoreToRow(const SpmmArgs& args, int row, int feature, const Sums<T>& sums,
                                  bool aligned) {
  T* to = RowAt(static_cast<T*>(args.y) + feature, row, args.width * sizeof(T));
  const uint4 packet = Narrow<T>(sums);
  if (aligned) return StorePacketOnce(to, packet);
  WithWidestUnit<T>(args.width * sizeof(T), [&]<typename Unit>(Unit) {
    StoreUnits<Unit>(to, (args.width - feature) * sizeof(T), packet);
  });
}

// What a row's result takes besides its sums.
template <typename T>
struct RowTerms {
  SumOf<T> scale;
  SumOf<T> self_scale;
  uint4 self;

  __device__ static void Prefetch(const SpmmArgs& args, int row, int feature) {
    if (args.row_scale != nullptr) PrefetchLine(static_cast<const SumOf<T>*>(args.row_scale) + row);
    if (args.self == nullptr) return;
    PrefetchLine(RowAt(static_cast<const T*>(args.self) + feature, row, args.width * sizeof(T)));
    if (args.self_scale != nullptr)
      PrefetchLine(static_cast<const SumOf<T>*>(args.self_scale) + row);
  }

  __device__ static RowTerms Load(const SpmmArgs& args, int row, int feature) {
    return {ScaleAt<T>(args.row_scale, row), ScaleAt<T>(args.self_scale, row),
            args.self == nullptr ? uint4{} : LoadFromRow<T>(args, args.self, row, feature)};
  }
};

// A minimum arrives as the maximum of the negated terms.
template <typename T>
__device__ inline void FinishRow(const SpmmArgs& args, int row, int feature, Sums<T> sums,
                                 int entries, const RowTerms<T>& terms) {
  using Sum = SumOf<T>;
  Sum scale = args.reduce == Reduce::kMin && entries > 0 ? -terms.scale : terms.scale;
  if (args.reduce == Reduce::kMean) {
    scale = sizeof(Sum) == 4 ? __fdividef(scale, max(entries, 1)) : scale / max(entries, 1);
  }
#pragma unroll
  for (Sum& sum : sums.at) sum = entries > 0 ? sum * scale : 0;
  if (args.self != nullptr) {
    const Sums<T> self = Widen<T>(terms.self);
#pragma unroll
    for (int i = 0; i < kPacketSize<T>; ++i) sums.at[i] += terms.self_scale * self.at[i];
  }
  if (args.bias != nullptr) {
    const Sum* bias = static_cast<const Sum*>(args.bias) + feature;
#pragma unroll
    for (int i = 0; i < kPacketSize<T>; ++i) {
      if (feature + i < args.width) sums.at[i] += __ldg(bias + i);
    }
  }
  if (args.activation == Activation::kRelu) {
#pragma unroll
    for (Sum& sum : sums.at) sum = sum < 0 ? 0 : sum;
  }
  StoreToRow<T>(args, row, feature, sums, args.width % kPacketSize<T> == 0);
}

template <typename T>
__device__ inline void LoadAndFinishRow(const Product& product, int row, int feature,
                                        const Sums<T>& sums, int entries) {
  const SpmmArgs& args = product.args;
  if (product.plain_stores) return StoreToRow<T>(args, row, feature, sums, true);
  FinishRow<T>(args, row, feature, sums, entries, RowTerms<T>::Load(args, row, feature));
}

}  // namespace tilegraph::kernels::cuda
