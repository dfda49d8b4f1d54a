#include "kernels/algebra.h"

#include "kernels/cpu/algebra.h"
#if TILEGRAPH_CUDA
#include "kernels/cuda/algebra.h"
#endif

namespace tilegraph::kernels {

absl::Status Run(const AlgebraArgs& args, [[maybe_unused]] const std::optional<Gpu>& gpu,
                 [[maybe_unused]] const Context& context) {
#if TILEGRAPH_CUDA
  if (gpu) return std::visit([&](const auto& own) { return cuda::Run(own, *gpu, context); }, args);
#endif
  std::visit([](const auto& own) { cpu::Run(own); }, args);
  return absl::OkStatus();
}

}  // namespace tilegraph::kernels
