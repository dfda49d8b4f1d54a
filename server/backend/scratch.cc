#include "server/backend/scratch.h"

#include <c10/util/Exception.h>

#include <memory>
#include <utility>

namespace tilegraph::backend {

kernels::Context ScratchContext(Device& device) {
  kernels::Context context = device.context();
  context.allocate = [&device, allocate = std::move(context.allocate)](size_t bytes) {
    auto room = device.memory().Reserve(static_cast<int64_t>(bytes), "the kernel's scratch");
    TORCH_CHECK_WITH(OutOfMemoryError, room.ok(), room.status().message());
    const auto held = std::make_shared<std::pair<base::Reservation, std::shared_ptr<void>>>(
        *std::move(room), allocate(bytes));
    return std::shared_ptr<void>(held, held->second.get());
  };
  return context;
}

}  // namespace tilegraph::backend
