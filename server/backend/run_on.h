#pragma once

#include "common/status.h"
#include "server/backend/device.h"
#include "server/backend/lazy.h"

namespace tilegraph::backend {

// Device::Run, for work that returns a StatusOr.
template <typename Work>
auto RunOn(Device& device, const Work& work) -> decltype(work()) {
  decltype(work()) result;
  TG_RETURN_IF_ERROR(device.Run([&] { return (result = work()).status(); }));
  return result;
}

// The same for Catching.
template <typename Work>
auto RunOnHost(const Work& work) -> decltype(work()) {
  decltype(work()) result;
  TG_RETURN_IF_ERROR(Catching([&] { return (result = work()).status(); }));
  return result;
}

// Lazy::Get, for a tensor on `device`, which must be complete before another stream reads it.
// Failures are libtorch's exceptions, and pass through.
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
