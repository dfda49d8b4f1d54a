#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>
#include <c10/util/ArrayRef.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "kernels/format/context.h"
#include "kernels/plan/gpu.h"
#include "server/base/memory_budget.h"

namespace at {
class Tensor;
}  // namespace at

namespace tilegraph::backend {

class Stream;

// The process logs why and exits with this status when a device is beyond use: after a CUDA error
// that poisons the context, or when it is stuck.
inline constexpr int kDeviceFaultExitCode = 70;

struct DeviceOptions {
  // Forces a kernel family.
  std::optional<kernels::Family> family;
  // Each device's budget. By default 90% of a GPU's free memory, or 60% of the host's memory.
  std::optional<int64_t> memory_bytes;
  // How long a Run may last, counted from the end of the last Run nested in it, before the device
  // counts as stuck. By default 5 minutes on a GPU, and without end on the CPU.
  std::optional<absl::Duration> stuck_after;
};

// Turns what `work` throws into a status. Device::Run includes it; this is for work on the host.
absl::Status Catching(absl::FunctionRef<absl::Status()> work);

struct RunOptions {
  bool urgent = false;                          // its kernels overtake those of other work
  absl::Duration* elapsed = nullptr;            // has the time that the device took added to it
  std::vector<std::string>* kernels = nullptr;  // gains each kernel that is noted, once
};

// The CPU or one GPU. Thread-safe, and outlives all that is placed on it.
class Device {
 public:
  // `spec` is "auto" (every GPU, or else the CPU), "cpu" or "cuda:0,1". "cpu:0,1" and "cuda:0,0"
  // give several devices that split one memory.
  static absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(
      std::string_view spec, const DeviceOptions& options = {});
  ~Device();

  const std::string& name() const { return name_; }                // "cpu", "cuda:0"
  const std::optional<kernels::Gpu>& gpu() const { return gpu_; }  // empty for the CPU
  c10::Device torch_device() const;

  // Reserve here before allocating anything whose size a user chose.
  base::MemoryBudget& memory() { return memory_; }

  // Runs `work` on the calling thread with this device and one of its streams current, and returns
  // once the device has finished it, so what it made may be used or freed from any thread. What it
  // reads from earlier runs must stay alive until then. Every use of libtorch goes through here: it
  // is where exceptions become statuses, and running out of memory RESOURCE_EXHAUSTED.
  //
  // Calls may nest. An inner one stays on the outer one's stream and waits for it too, so use one
  // to make something that other threads will see before the outer one ends.
  absl::Status Run(absl::FunctionRef<absl::Status()> work, const RunOptions& options = {});

  // The rest is valid inside Run, and may throw.

  // The current stream and libtorch's allocator.
  kernels::Context context() const;

  // Tells whoever started the Run that this sparse kernel was launched.
  void NoteKernel(std::string_view name) const;

  // Copies between ordinary host memory and this device, through pinned buffers. CopyIn returns
  // once `host` has been read, which for a small copy is before the device has it; CopyOut once
  // `host` is written.
  void CopyIn(void* device, const void* host, size_t bytes) const;
  void CopyOut(void* host, const void* device, size_t bytes) const;
  // As CopyIn, for bytes in pieces, as the network leaves them.
  void Deliver(void* device, const absl::Cord& bytes) const;
  // As CopyOut, but lends the buffers themselves, which saves a copy. For bytes that are soon sent.
  absl::Cord Fetch(const void* device, size_t bytes) const;

  // A new tensor on this device with a copy of `host`.
  at::Tensor Upload(const void* host, c10::IntArrayRef shape, c10::ScalarType type) const;

  // The tensor, contiguous, on this device or on the host. One that is so already is not copied.
  at::Tensor ToDevice(const at::Tensor& tensor) const;
  at::Tensor ToHost(const at::Tensor& tensor) const;

 private:
  struct Lease;

  Device(std::string name, std::optional<kernels::Gpu> gpu, int64_t memory_bytes,
         absl::Duration stuck_after);

  absl::Status RunOn(Lease& lease, absl::FunctionRef<absl::Status()> work, absl::Duration* elapsed);
  Lease& CurrentLease() const;
  void Watch(absl::Duration stuck_after);
  [[noreturn]] void Die(std::string_view cause) const;

  static thread_local Lease* current_lease_;

  const std::string name_;
  const std::optional<kernels::Gpu> gpu_;
  base::MemoryBudget memory_;

  absl::Mutex mutex_;
  // By urgency, and used as stacks: libtorch caches memory per stream, so few should be in use.
  std::vector<std::unique_ptr<Stream>> idle_streams_[2] ABSL_GUARDED_BY(mutex_);
  std::vector<Lease*> leases_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread watchdog_;
};

}  // namespace tilegraph::backend
