#pragma once

#include <memory>

#include "network/connection.h"

namespace tilegraph::network {

// A listener for one address. `timers` and `pollers` outlive it and its connections.
std::unique_ptr<EventEngine::Listener> MakeListeningSocket(
    EventEngine& timers, const Pollers& pollers, EventEngine::Listener::AcceptCallback on_accept,
    absl::AnyInvocable<void(absl::Status)> on_shutdown,
    std::unique_ptr<grpc_event_engine::experimental::MemoryAllocatorFactory> allocators);

}  // namespace tilegraph::network
