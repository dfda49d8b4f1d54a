#pragma once

#include <cuda_runtime_api.h>

#include "common/status.h"

// Returns a failed CUDA call as a status. After a launch: TG_CUDA(cudaGetLastError()).
#define TG_CUDA(call) TG_RETURN_IF_ERROR(::tilegraph::kernels::cuda::ToStatus((call), #call))

namespace tilegraph::kernels::cuda {

inline absl::Status ToStatus(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return absl::OkStatus();
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat(call, ": ", cudaGetErrorString(error))};
}

}  // namespace tilegraph::kernels::cuda
