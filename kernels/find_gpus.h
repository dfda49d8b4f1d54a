#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "kernels/plan/gpu.h"

namespace tilegraph::kernels {

// The number of visible GPUs. A machine that has a GPU which cannot be used (an old driver, a
// build without CUDA) gives an error, not 0.
absl::StatusOr<int> CountGpus();

// Describes a GPU, selects its kernel family, and proves that this build's kernels load on it.
absl::StatusOr<Gpu> OpenGpu(int ordinal, std::optional<Family> forced = std::nullopt);

}  // namespace tilegraph::kernels
