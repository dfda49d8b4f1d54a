#pragma once

#include <optional>

#include "absl/status/status.h"
#include "kernels/format/algebra_args.h"
#include "kernels/format/context.h"
#include "kernels/plan/gpu.h"

namespace tilegraph::kernels {

// Runs the kernel that `args` describe, on `gpu` or on the CPU. All pointers are to that device's
// memory. Each kernel gives the same bits on every run.
absl::Status Run(const AlgebraArgs& args, const std::optional<Gpu>& gpu, const Context& context);

}  // namespace tilegraph::kernels
