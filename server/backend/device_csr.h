#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/csr.h"
#include "server/backend/device.h"

namespace tilegraph::backend {

// A matrix's plain CSR arrays where a device's kernels can read them: the host's own for the CPU,
// and for a GPU a copy that holds its share of the budget.
class DeviceCsr {
 public:
  // Goes inside Device::Run, and does not wait for the copy.
  static absl::StatusOr<DeviceCsr> Place(Device& device, std::shared_ptr<const kernels::Csr> host,
                                         std::string_view purpose);

  const kernels::CsrView& view() const { return view_; }

 private:
  kernels::CsrView view_;
  std::shared_ptr<const kernels::Csr> host_;
  base::Reservation room_;
  std::vector<at::Tensor> copies_;
};

}  // namespace tilegraph::backend
