#include "kernels/attention.h"

#include "kernels/cpu/attention.h"
#if TILEGRAPH_CUDA
#include "kernels/cuda/attention.h"
#endif

namespace tilegraph::kernels {

absl::Status Attend(const CsrView& matrix, const Segments& segments, const AttentionArgs& args,
                    [[maybe_unused]] bool on_gpu, const Context& context) {
  if (matrix.rows == 0 || args.width() == 0) return absl::OkStatus();
#if TILEGRAPH_CUDA
  if (on_gpu) return cuda::Attend(matrix, segments, args, context);
#endif
  cpu::Attend(matrix, segments, args, context);
  return absl::OkStatus();
}

}  // namespace tilegraph::kernels
