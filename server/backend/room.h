#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string_view>

#include "server/backend/device.h"

// For device memory that no request could reserve, as it outlives the request or its size is known
// only on the way. These go inside Device::Run, which ends as RESOURCE_EXHAUSTED if there is no
// room.
namespace tilegraph::backend {

// MemoryBudget::Reserve, for code that fails as libtorch does.
base::Reservation ReserveOrThrow(Device& device, int64_t bytes, std::string_view purpose);

// The same elements, which hold `room` until the last tensor that views them is gone.
at::Tensor Holding(base::Reservation room, const at::Tensor& tensor);

// Device::ToDevice, for a tensor that holds its own room.
at::Tensor KeepOn(Device& device, const at::Tensor& host, std::string_view purpose);

}  // namespace tilegraph::backend
