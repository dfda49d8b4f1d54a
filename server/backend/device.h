#pragma once

#include <c10/core/Device.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/format/context.h"
#include "kernels/plan/gpu.h"

namespace tilegraph::backend {

struct DeviceOptions {
  std::optional<kernels::Family> family;  // forces a kernel family
};

// The CPU or one GPU. Thread-safe, and outlives all that is placed on it.
class Device {
 public:
  // `spec` is "auto", "cpu" or "cuda:0,1".
  static absl::StatusOr<std::vector<std::unique_ptr<Device>>> Open(std::string_view spec,
                                                                   const DeviceOptions& options);

  const std::string& name() const;                 // "cpu", "cuda:0"
  const std::optional<kernels::Gpu>& gpu() const;  // empty for the CPU
  c10::Device torch_device() const;

  // Runs `work` on the calling thread with this device and one of its streams current, and returns
  // once the device has finished it, so what it made may be used or freed from any thread. Every
  // use of libtorch goes through here: it is where exceptions become statuses. Calls may nest.
  absl::Status Run(absl::FunctionRef<absl::Status()> work);

  // The current stream and libtorch's allocator. Valid inside Run.
  kernels::Context context() const;
};

}  // namespace tilegraph::backend
