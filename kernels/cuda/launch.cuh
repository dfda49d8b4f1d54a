#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "kernels/cuda/check.h"
#include "kernels/cuda/queue.h"
#include "kernels/format/csr.h"

namespace tilegraph::kernels::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

#ifdef __CUDA_ARCH__
inline constexpr int kCompiledCapability = __CUDA_ARCH__ / 10;
#else
inline constexpr int kCompiledCapability = 0;
#endif

// Calls function(std::type_identity<T>()) with the element type T that a real `type` names.
template <typename Function>
absl::Status WithElementType(DType type, Function function) {
  switch (type) {
    case DType::kFloat16:
      return function(std::type_identity<__half>());
    case DType::kBFloat16:
      return function(std::type_identity<__nv_bfloat16>());
    case DType::kFloat32:
      return function(std::type_identity<float>());
    case DType::kFloat64:
      return function(std::type_identity<double>());
    default:
      return Invalid("this kernel does not take ", NameOf(type));
  }
}

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
};

// On a queue that overlaps, the kernel must call AwaitEarlierKernels before it touches what an
// earlier one may write or read.
template <typename... Parameters>
absl::Status Launch(void (*kernel)(Parameters...), const Grid& grid, const Queue& queue,
                    std::type_identity_t<Parameters>... arguments) {
  if (grid.blocks == 0) return absl::OkStatus();
  if (grid.blocks > kMaxExtent) return Invalid("the product needs ", grid.blocks, " thread blocks");
  // A kernel has 48 KB without asking, its static arrays included.
  if (grid.shared_bytes > 32 << 10) {
    TG_CUDA(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 grid.shared_bytes));
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = dim3(grid.blocks),
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                                  .stream = queue.stream,
                                  .attrs = &overlap,
                                  .numAttrs = queue.overlap ? 1U : 0U};
  TG_CUDA(cudaLaunchKernelEx(&config, kernel, arguments...));
  return absl::OkStatus();
}

__device__ inline int Lane() { return threadIdx.x % kWarpSize; }

// The first thread's value, which the compiler then knows the whole warp to share.
__device__ inline int Uniform(int value) { return __shfl_sync(kWholeWarp, value, 0); }

// Also lets the next kernel's blocks take their places as this one's leave.
__device__ inline void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Where a job lies, among the parts of the matrix and the slices of the width.
struct JobPlace {
  int part, slice;
};

}  // namespace tilegraph::kernels::cuda
