#pragma once

#include <cstdint>

#include "kernels/format/linear_args.h"

namespace tilegraph::kernels::cpu {

// A packed weight is [panels, inputs, kPanelOutputs], with zeros after the last output.
inline constexpr int kPanelOutputs = 16;
constexpr int64_t PackedAt(int64_t output, int64_t input, int64_t inputs) {
  return (output / kPanelOutputs * inputs + input) * kPanelOutputs + output % kPanelOutputs;
}

int64_t PackedWeightBytes(const LinearShape& shape);
void PackWeight(const LinearShape& shape, const float* weight, float* packed);
void Linear(const LinearArgs& args);

}  // namespace tilegraph::kernels::cpu
