#include "server/backend/room.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/Exception.h>

#include <memory>
#include <utility>

namespace tilegraph::backend {

base::Reservation ReserveOrThrow(Device& device, int64_t bytes, std::string_view purpose) {
  absl::StatusOr<base::Reservation> room = device.memory().Reserve(bytes, purpose);
  TORCH_CHECK_WITH(OutOfMemoryError, room.ok(), room.status().message());
  return *std::move(room);
}

at::Tensor Holding(base::Reservation room, const at::Tensor& tensor) {
  if (tensor.numel() == 0) return tensor;
  // The memory is freed before its room is given back.
  const auto held =
      std::make_shared<std::pair<base::Reservation, at::Tensor>>(std::move(room), tensor);
  return at::from_blob(
      tensor.data_ptr(), tensor.sizes(), tensor.strides(), [held](void* /*elements*/) {},
      tensor.options(), tensor.device());
}

at::Tensor KeepOn(Device& device, const at::Tensor& host, std::string_view purpose) {
  base::Reservation room = ReserveOrThrow(device, host.nbytes(), purpose);
  return Holding(std::move(room), device.ToDevice(host));
}

}  // namespace tilegraph::backend
