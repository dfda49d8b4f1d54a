#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "kernels/plan/gpu.h"

// The CUDA side of kernels/find_gpus.h.
namespace tilegraph::kernels::cuda {

absl::StatusOr<int> CountGpus();
absl::StatusOr<Gpu> OpenGpu(int ordinal, std::optional<Family> forced);

}  // namespace tilegraph::kernels::cuda
