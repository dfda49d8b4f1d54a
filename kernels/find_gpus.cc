#include "kernels/find_gpus.h"

#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "common/status.h"
#if TILEGRAPH_CUDA
#include "kernels/cuda/probe.h"
#endif

namespace tilegraph::kernels {
namespace {

// Asks the kernel's driver, which answers even when CUDA does not.
bool MachineOffersGpu() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || std::string_view(visible) == "-1")) return false;
  std::error_code ignored;
  return std::filesystem::exists("/dev/nvidiactl", ignored);
}

#if !TILEGRAPH_CUDA
absl::Status NoCuda() {
  return absl::FailedPreconditionError(
      "this build has no GPU kernels; rebuild with -DTILEGRAPH_CUDA=ON");
}
#endif

}  // namespace

absl::StatusOr<int> CountGpus() {
#if TILEGRAPH_CUDA
  absl::StatusOr<int> count = cuda::CountGpus();
#else
  absl::StatusOr<int> count = NoCuda();
#endif
  if (count.ok()) return count;
  if (!MachineOffersGpu()) return 0;
  return absl::FailedPreconditionError(
      absl::StrCat("this machine has an NVIDIA GPU that cannot be used (", count.status().message(),
                   "); pass --device cpu to serve without it"));
}

absl::StatusOr<Gpu> OpenGpu([[maybe_unused]] int ordinal,
                            [[maybe_unused]] std::optional<Family> forced) {
#if TILEGRAPH_CUDA
  return cuda::OpenGpu(ordinal, forced);
#else
  return NoCuda();
#endif
}

}  // namespace tilegraph::kernels
