#include "kernels/cuda/probe.h"

#include <vector>

#include "absl/strings/str_split.h"
#include "kernels/cuda/check.h"
#include "kernels/cuda/product.h"

namespace tilegraph::kernels::cuda {

absl::StatusOr<int> CountGpus() {
  int count = 0;
  TG_CUDA(cudaGetDeviceCount(&count));
  return count;
}

absl::StatusOr<Gpu> OpenGpu(int ordinal, std::optional<Family> forced) {
  TG_ASSIGN_OR_RETURN(const int count, CountGpus());
  if (ordinal < 0 || ordinal >= count) {
    return Invalid("there is no GPU ", ordinal, ": this machine shows ", count);
  }
  cudaDeviceProp properties{};
  TG_CUDA(cudaGetDeviceProperties(&properties, ordinal));
  Gpu gpu{.ordinal = ordinal,
          .name = properties.name,
          .capability = 10 * properties.major + properties.minor,
          .multiprocessors = properties.multiProcessorCount,
          .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
          .l2_bytes = properties.l2CacheSize,
          .shared_bytes = static_cast<int>(properties.sharedMemPerMultiprocessor)};
  const std::vector<std::string> built_for = absl::StrSplit(TILEGRAPH_CUDA_ARCHITECTURES, ',');
  TG_ASSIGN_OR_RETURN(gpu.family, SelectFamily(gpu, built_for, forced));
  TG_CUDA(cudaSetDevice(ordinal));
  TG_RETURN_IF_ERROR(Within(absl::StrCat("this build's kernels do not load on ", gpu.name,
                                         "; check the driver and -DTILEGRAPH_CUDA_ARCHITECTURES"),
                            CheckKernelsLoad()));
  return gpu;
}

}  // namespace tilegraph::kernels::cuda
