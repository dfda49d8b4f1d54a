#include "kernels/algebra.h"

#include "kernels/cpu/algebra.h"
#if TILEGRAPH_CUDA
#include "kernels/cuda/algebra.h"
#endif

namespace tilegraph::kernels {

absl::Status Sddmm(const CsrView& matrix, const Segments& segments, const SddmmArgs& args,
                   [[maybe_unused]] bool on_gpu, [[maybe_unused]] const Context& context) {
#if TILEGRAPH_CUDA
  if (on_gpu) return cuda::Sddmm(matrix, segments, args, context);
#endif
  cpu::Sddmm(matrix, segments, args);
  return absl::OkStatus();
}

absl::Status Spgemm(const SpgemmArgs& args, [[maybe_unused]] bool on_gpu,
                    [[maybe_unused]] const Context& context) {
#if TILEGRAPH_CUDA
  if (on_gpu) return cuda::Spgemm(args, context);
#endif
  cpu::Spgemm(args);
  return absl::OkStatus();
}

absl::Status Orthogonalize(const OrthogonalizeArgs& args, [[maybe_unused]] bool on_gpu,
                           [[maybe_unused]] const Context& context) {
#if TILEGRAPH_CUDA
  if (on_gpu) return cuda::Orthogonalize(args, context);
#endif
  cpu::Orthogonalize(args);
  return absl::OkStatus();
}

}  // namespace tilegraph::kernels
