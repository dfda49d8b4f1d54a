#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/format/context.h"
#include "kernels/format/linear_args.h"
#include "kernels/plan/gpu.h"

namespace tilegraph::kernels::cuda {

int64_t PackedWeightBytes(const LinearShape& shape);
absl::Status PackWeight(const LinearShape& shape, const float* weight, void* packed,
                        const Context& context);
absl::Status Linear(const LinearArgs& args, const Gpu& gpu, const Context& context);

}  // namespace tilegraph::kernels::cuda
