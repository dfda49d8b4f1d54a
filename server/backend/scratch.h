#pragma once

#include "kernels/format/context.h"
#include "server/backend/device.h"

namespace tilegraph::backend {

// Device::context for a kernel whose scratch follows from its own plan, so that no caller could
// have reserved it. Each allocation holds its share of the device's budget for as long as it lives,
// and one that does not fit ends the Run as RESOURCE_EXHAUSTED.
kernels::Context ScratchContext(Device& device);

}  // namespace tilegraph::backend
