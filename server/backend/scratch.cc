#include "server/backend/scratch.h"

#include <memory>
#include <utility>

#include "server/backend/room.h"

namespace tilegraph::backend {

kernels::Context ScratchContext(Device& device) {
  kernels::Context context = device.context();
  context.allocate = [&device, allocate = std::move(context.allocate)](size_t bytes) {
    base::Reservation room = ReserveOrThrow(device, bytes, "the kernel's scratch");
    const auto held = std::make_shared<std::pair<base::Reservation, std::shared_ptr<void>>>(
        std::move(room), allocate(bytes));
    return std::shared_ptr<void>(held, held->second.get());
  };
  return context;
}

}  // namespace tilegraph::backend
