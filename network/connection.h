#pragma once

#include <grpc/event_engine/event_engine.h>

#include <memory>

#include "network/poller.h"
#include "network/socket.h"

namespace tilegraph::network {

using grpc_event_engine::experimental::EventEngine;

// The address at one end of a socket: `query` is getsockname or getpeername.
EventEngine::ResolvedAddress AddressOf(const Socket& socket, decltype(getsockname) query);

// gRPC's view of a connected, non-blocking TCP socket. Waits end on the pollers' threads.
std::unique_ptr<EventEngine::Endpoint> MakeConnection(const Pollers& pollers,
                                                      std::shared_ptr<Socket> socket);

// Connects to `address`, and calls `on_connect` on another thread.
void Dial(EventEngine& timers, const Pollers& pollers, const EventEngine::ResolvedAddress& address,
          EventEngine::Duration timeout, EventEngine::OnConnectCallback on_connect);

}  // namespace tilegraph::network
