#include "server/backend/device_csr.h"

#include <utility>

#include "common/status.h"
#include "server/backend/operands.h"

namespace tilegraph::backend {

absl::StatusOr<DeviceCsr> DeviceCsr::Place(Device& device, std::shared_ptr<const kernels::Csr> host,
                                           std::string_view purpose) {
  DeviceCsr placed;
  kernels::CsrView& view = placed.view_ = host->view();
  if (!device.gpu()) {
    placed.host_ = std::move(host);
    return placed;
  }
  TG_ASSIGN_OR_RETURN(placed.room_, device.memory().Reserve(host->bytes(), purpose));
  const auto upload = [&]<typename T>(const T*& array, int64_t size, at::ScalarType type) {
    array = DataOf<T>(placed.copies_.emplace_back(device.Upload(array, size, type)));
  };
  upload(view.offsets, int64_t{view.rows} + 1, at::kInt);
  upload(view.columns, view.entries, at::kInt);
  if (!host->binary()) upload(view.values, view.entries, TorchType(view.value_type));
  return placed;
}

}  // namespace tilegraph::backend
