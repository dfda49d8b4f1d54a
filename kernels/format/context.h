#pragma once

#include <cstddef>
#include <functional>
#include <memory>

struct CUstream_st;

namespace tilegraph::kernels {

// Where a kernel runs and takes its memory from.
struct Context {
  CUstream_st* stream = nullptr;  // unused on the CPU

  // Uninitialised device memory, aligned to 256 bytes. A kernel drops its scratch as soon as it
  // has launched, so the memory must only be reused in the order of `stream`. May throw.
  std::function<std::shared_ptr<void>(size_t bytes)> allocate;
};

}  // namespace tilegraph::kernels
