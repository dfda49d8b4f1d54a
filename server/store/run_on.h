#pragma once

#include "common/status.h"
#include "server/backend/device.h"

namespace tilegraph::store {

// Device::Run, for work that returns a StatusOr.
template <typename Work>
auto RunOn(backend::Device& device, const Work& work) -> decltype(work()) {
  decltype(work()) result;
  TG_RETURN_IF_ERROR(device.Run([&] { return (result = work()).status(); }));
  return result;
}

// The same for backend::Catching.
template <typename Work>
auto RunOnHost(const Work& work) -> decltype(work()) {
  decltype(work()) result;
  TG_RETURN_IF_ERROR(backend::Catching([&] { return (result = work()).status(); }));
  return result;
}

}  // namespace tilegraph::store
