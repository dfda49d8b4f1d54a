#include "kernels/linear.h"

#include "kernels/cpu/linear.h"
#if TILEGRAPH_CUDA
#include "kernels/cuda/linear.h"
#endif

namespace tilegraph::kernels {

bool HasLinearKernel(const std::optional<Gpu>& gpu, DType type) {
  if (!gpu) return true;
  // float32 takes the time of two TF32 products. Only the A100, H100 and B200 lines run those
  // faster than one product on their CUDA cores.
  const bool fast_tf32 = gpu->capability == 80 || (gpu->capability >= 90 && gpu->capability < 110);
  return gpu->family >= Family::kAmpere && (type != DType::kFloat32 || fast_tf32);
}

int64_t PackedWeightBytes(const LinearShape& shape,
                          [[maybe_unused]] const std::optional<Gpu>& gpu) {
#if TILEGRAPH_CUDA
  if (gpu) return cuda::PackedWeightBytes(shape);
#endif
  return cpu::PackedWeightBytes(shape);
}

absl::Status PackWeight(const LinearShape& shape, const float* weight, void* packed,
                        [[maybe_unused]] const std::optional<Gpu>& gpu,
                        [[maybe_unused]] const Context& context) {
#if TILEGRAPH_CUDA
  if (gpu) return cuda::PackWeight(shape, weight, packed, context);
#endif
  cpu::PackWeight(shape, weight, static_cast<float*>(packed));
  return absl::OkStatus();
}

absl::Status Linear(const LinearArgs& args, [[maybe_unused]] const std::optional<Gpu>& gpu,
                    [[maybe_unused]] const Context& context) {
#if TILEGRAPH_CUDA
  if (gpu) return cuda::Linear(args, *gpu, context);
#endif
  cpu::Linear(args);
  return absl::OkStatus();
}

}  // namespace tilegraph::kernels
