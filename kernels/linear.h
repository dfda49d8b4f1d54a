#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "kernels/format/context.h"
#include "kernels/format/linear_args.h"
#include "kernels/plan/gpu.h"

// A linear map of many rows and few columns, which is bound by memory unless it takes one pass.
// Everything is enqueued on the context's stream of `gpu`, or runs on the CPU.
namespace tilegraph::kernels {

// False for the cards on which cuBLAS is the better choice. The rest must not be called for those.
bool HasLinearKernel(const std::optional<Gpu>& gpu, DType type);

int64_t PackedWeightBytes(const LinearShape& shape, const std::optional<Gpu>& gpu);

// From [outputs, inputs], on the same device. The weight is not rounded to the shape's type.
absl::Status PackWeight(const LinearShape& shape, const float* weight, void* packed,
                        const std::optional<Gpu>& gpu, const Context& context);

// A row's result depends on no other row, and the same arguments give the same bits.
absl::Status Linear(const LinearArgs& args, const std::optional<Gpu>& gpu, const Context& context);

}  // namespace tilegraph::kernels
