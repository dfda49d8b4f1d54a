#include "kernels/cpu/linear.h"

#include <algorithm>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/cpu/instruction_sets.h"
#include "kernels/format/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/linear.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilegraph::kernels::cpu::HWY_NAMESPACE {
namespace {

using Tag = hn::CappedTag<float, kPanelOutputs>;
using Vector = hn::Vec<Tag>;
constexpr int kLanes = hn::MaxLanes(Tag());

// A tile's sums fill three quarters of the registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;
using Tile = Vector[kTileRows][kTileVectors];

// The outputs from `first` on, for the first `rows` rows of x. Spare rows repeat the last one.
template <int kVectors>
HWY_NOINLINE void MultiplyTile(const LinearArgs& args, const float* x, int rows, int first,
                               Tile& tile) {
  const int64_t inputs = args.inputs;
  const float* weights[kVectors];
  const float* sources[kTileRows];
  Vector sums[kTileRows][kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    weights[v] = static_cast<const float*>(args.weight) + PackedAt(first + v * kLanes, 0, inputs);
  }
#pragma GCC unroll 6
  for (int i = 0; i < kTileRows; ++i) {
    sources[i] = x + std::min(i, rows - 1) * inputs;
#pragma GCC unroll 4
    for (Vector& sum : sums[i]) sum = hn::Zero(Tag());
  }
  for (int64_t k = 0; k < inputs; ++k) {
    __builtin_prefetch(x + kTileRows * (inputs + k));  // the next tile's rows
    Vector weight[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) weight[v] = hn::LoadU(Tag(), weights[v] + k * kPanelOutputs);
#pragma GCC unroll 6
    for (int i = 0; i < kTileRows; ++i) {
      const Vector factor = hn::Set(Tag(), sources[i][k]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, weight[v], sums[i][v]);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) tile[i][v] = sums[i][v];
  }
}

template <typename T>
void StoreRow(const LinearArgs& args, int64_t row, int first, std::span<const Vector> sums) {
  const auto* addend = static_cast<const T*>(args.addend);
  for (int output = first; Vector value : sums) {
    const int64_t at = row * args.outputs + output;
    const int lanes = args.outputs - output;
    if (addend != nullptr) value = hn::Add(value, LoadWidened(Tag(), addend + at, lanes));
    if (args.bias != nullptr) value = hn::Add(value, LoadWidened(Tag(), args.bias + output, lanes));
    if (args.activation == Activation::kRelu) value = Largest(hn::Zero(Tag()), value);
    StoreNarrowed(value, static_cast<T*>(args.y) + at, lanes);
    // The same place in the next tile.
    const int64_t later = at + int64_t{kTileRows} * args.outputs;
    __builtin_prefetch((addend != nullptr ? addend : static_cast<const T*>(args.y)) + later);
    output += kLanes;
  }
}

template <typename T>
void MultiplyBlockOf(const LinearArgs& args, int64_t begin, int rows) {
  const T* source = static_cast<const T*>(args.x) + begin * args.inputs;
  std::vector<float> widened;
  const float* x = nullptr;
  if constexpr (std::is_same_v<T, float>) {
    x = source;
  } else {
    widened.resize(int64_t{rows} * args.inputs);
    for (int at = 0, left = std::ssize(widened); left > 0; at += kLanes, left -= kLanes) {
      StoreNarrowed(LoadWidened(Tag(), source + at, left), &widened[at], left);
    }
    x = widened.data();
  }
  for (int first = 0; first < args.outputs; first += kTileVectors * kLanes) {
    const size_t vectors = std::min<int>(kTileVectors, DivideUp(args.outputs - first, kLanes));
    const auto multiply = vectors == kTileVectors ? MultiplyTile<kTileVectors>
                          : vectors == 1          ? MultiplyTile<1>
                          : vectors == 2          ? MultiplyTile<2>
                                                  : MultiplyTile<kTileVectors - 1>;
    for (int row = 0; row < rows; row += kTileRows) {
      Tile tile;
      multiply(args, x + int64_t{row} * args.inputs, rows - row, first, tile);
      for (int i = 0; i < std::min(kTileRows, rows - row); ++i) {
        StoreRow<T>(args, begin + row + i, first, {tile[i], vectors});
      }
    }
  }
}

}  // namespace

void MultiplyBlock(const LinearArgs& args, int64_t begin, int rows) {
  WithElementType(args.type, [&]<typename T>(std::type_identity<T>) {
    if constexpr (sizeof(T) <= sizeof(float)) MultiplyBlockOf<T>(args, begin, rows);
  });
}

}  // namespace tilegraph::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilegraph::kernels::cpu {
namespace {

constexpr int kBlockRows = 96;  // they stay in the cache while the weights pass by
constexpr int64_t kParallelMultiplications = 1 << 20;

}  // namespace

HWY_EXPORT(MultiplyBlock);

int64_t PackedWeightBytes(const LinearShape& shape) {
  return RoundUp(shape.outputs, kPanelOutputs) * shape.inputs * sizeof(float);
}

void PackWeight(const LinearShape& shape, const float* weight, float* packed) {
  std::fill_n(packed, PackedWeightBytes(shape) / sizeof(float), 0.0F);
  for (int output = 0; output < shape.outputs; ++output) {
    for (int input = 0; input < shape.inputs; ++input) {
      packed[PackedAt(output, input, shape.inputs)] = *weight++;
    }
  }
}

void Linear(const LinearArgs& args) {
  const int64_t multiplications = args.rows * args.inputs * std::max(args.outputs, kPanelOutputs);
#pragma omp parallel for schedule(guided) if (args.rows > kBlockRows && \
                                                  multiplications > kParallelMultiplications)
  for (int64_t row = 0; row < args.rows; row += kBlockRows) {
    HWY_DYNAMIC_DISPATCH(MultiplyBlock)(args, row, std::min<int64_t>(kBlockRows, args.rows - row));
  }
}

}  // namespace tilegraph::kernels::cpu
#endif
