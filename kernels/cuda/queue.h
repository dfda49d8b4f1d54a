#pragma once

#include <cuda_runtime_api.h>

namespace tilegraph::kernels::cuda {

// Where kernels are launched.
struct Queue {
  cudaStream_t stream;
  bool overlap = false;  // a kernel may start before the one before it ends, and waits inside
};

}  // namespace tilegraph::kernels::cuda
