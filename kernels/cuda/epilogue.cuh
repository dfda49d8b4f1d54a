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

// What a row's sums are multiplied by. A minimum arrives as the maximum of the negated terms.
template <typename Sum>
__device__ inline Sum FactorOfRow(const SpmmArgs& args, Sum scale, int entries) {
  if (args.reduce == Reduce::kMean) {
    scale = sizeof(Sum) == 4 ? __fdividef(scale, max(entries, 1)) : scale / max(entries, 1);
  }
  return entries == 0 ? 0 : args.reduce == Reduce::kMin ? -scale : scale;
}

template <typename T>
__device__ inline Sums<T> BiasAt(const SpmmArgs& args, int feature) {
  Sums<T> bias;
#pragma unroll
  for (int i = 0; i < kPacketSize<T>; ++i) {
    const bool given = args.bias != nullptr && feature + i < args.width;
    bias.at[i] = given ? __ldg(static_cast<const SumOf<T>*>(args.bias) + feature + i) : 0;
  }
  return bias;
}

template <typename Packet, typename Sum>
__device__ inline void AddScaled(Sum scale, const Packet& terms, Packet& sums) {
#pragma unroll
  for (int i = 0; i < sizeof(Packet) / sizeof(Sum); ++i) sums.at[i] += scale * terms.at[i];
}

template <typename Packet>
__device__ inline void Activate(const SpmmArgs& args, Packet& sums) {
#pragma unroll
  for (auto& sum : sums.at) sum = args.activation == Activation::kRelu && sum < 0 ? 0 : sum;
}

template <typename T>
__device__ inline void FinishRow(const SpmmArgs& args, int row, int feature, Sums<T> sums,
                                 int entries, const RowTerms<T>& terms) {
  const SumOf<T> factor = FactorOfRow(args, terms.scale, entries);
#pragma unroll
  for (auto& sum : sums.at) sum = entries > 0 ? sum * factor : 0;
  if (args.self != nullptr) AddScaled(terms.self_scale, Widen<T>(terms.self), sums);
  if (args.bias != nullptr) AddScaled(SumOf<T>{1}, BiasAt<T>(args, feature), sums);
  Activate(args, sums);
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
