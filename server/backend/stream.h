#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/strings/cord.h"
#include "absl/time/time.h"
#include "kernels/format/context.h"
#include "kernels/plan/gpu.h"

namespace tilegraph::backend {

// An ordered queue of work on a device: all that differs between the CPU and a GPU. Private to
// Device, used by one thread at a time. Failures are thrown, as libtorch's are.
class Stream {
 public:
  static std::unique_ptr<Stream> Create(const std::optional<kernels::Gpu>& gpu, bool urgent);
  virtual ~Stream() = default;

  // Calls `work` with this as libtorch's current stream, and adds its time on the device to
  // `elapsed` unless that is null.
  virtual void Enqueue(absl::FunctionRef<void()> work, absl::Duration* elapsed) = 0;

  // Waits for all that was enqueued. A failure means that the device is beyond use.
  virtual void Finish() = 0;

  virtual void CopyIn(void* device, const void* host, size_t bytes) = 0;
  virtual void CopyOut(void* host, const void* device, size_t bytes) = 0;
  virtual void Deliver(void* device, const absl::Cord& bytes) = 0;
  virtual absl::Cord Fetch(const void* device, size_t bytes) = 0;
  virtual CUstream_st* handle() const = 0;
};

int64_t FreeBytes(const kernels::Gpu& gpu);

// Bounds what libtorch takes from the driver. It empties its cache before it fails.
void CapAllocator(const kernels::Gpu& gpu, double bytes);

}  // namespace tilegraph::backend
