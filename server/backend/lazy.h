#pragma once

#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "common/status.h"
#include "server/backend/device.h"

namespace tilegraph::backend {

// A value that the first thread to need it makes, while the others wait. A failure is not kept.
template <typename T>
class Lazy {
 public:
  template <typename Make>
  const T& Get(const Make& make) const {
    const absl::MutexLock lock(mutex_);
    if (!value_) value_.emplace(make());
    return *value_;
  }

  // For a value in device memory, which must be complete before another stream reads it. `make`
  // returns a StatusOr.
  template <typename Make>
  absl::StatusOr<const T*> GetOn(Device& device, const Make& make) const {
    const absl::MutexLock lock(mutex_);
    if (!value_) {
      absl::StatusOr<T> made;
      TG_RETURN_IF_ERROR(device.Run([&] { return (made = make()).status(); }));
      value_.emplace(*std::move(made));
    }
    return &*value_;
  }

 private:
  mutable absl::Mutex mutex_;
  mutable std::optional<T> value_;
};

// Lazy::Get, for a tensor on `device`. Failures are libtorch's exceptions, and pass through.
template <typename Make>
const at::Tensor& TensorOn(Device& device, const Lazy<at::Tensor>& lazy, const Make& make) {
  return lazy.Get([&] {
    auto made = make();
    // A nested run waits for the stream. If the device has failed, so does the caller's own run.
    device.Run([] { return absl::OkStatus(); }).IgnoreError();
    return made;
  });
}

}  // namespace tilegraph::backend
