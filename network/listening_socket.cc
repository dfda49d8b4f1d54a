#include "network/listening_socket.h"

#include <netinet/in.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <utility>

#include "absl/log/log.h"

namespace tilegraph::network {
namespace {

using grpc_event_engine::experimental::MemoryAllocatorFactory;

constexpr std::chrono::milliseconds kPauseAfterFailure(100);

// Shared with the task that waits for the next connection.
struct Acceptor : std::enable_shared_from_this<Acceptor> {
  Acceptor(EventEngine& timers, const Pollers& pollers) : timers(timers), pollers(pollers) {}
  ~Acceptor() { on_shutdown(absl::OkStatus()); }

  void AwaitConnection() {
    pollers.readable.Await(*socket, [self = shared_from_this()] { self->Accept(); });
  }

  void Accept() {
    if (closed) return;
    const int accepted = accept4(socket->descriptor(), nullptr, nullptr, Socket::kFlags);
    if (accepted < 0 && errno != EAGAIN && errno != ECONNABORTED) {
      // Out of descriptors, most likely. The connection still waits, and would wake a thread again.
      if (!closed) PLOG_EVERY_N_SEC(WARNING, 10) << "Cannot accept a connection";
      timers.RunAfter(kPauseAfterFailure, [self = shared_from_this()] { self->Accept(); });
      return;
    }
    AwaitConnection();
    if (accepted < 0) return;
    on_accept(MakeConnection(pollers, std::make_shared<Socket>(accepted)),
              allocators->CreateMemoryAllocator("connection"));
  }

  EventEngine& timers;
  const Pollers& pollers;
  EventEngine::Listener::AcceptCallback on_accept;
  absl::AnyInvocable<void(absl::Status)> on_shutdown;
  std::unique_ptr<MemoryAllocatorFactory> allocators;
  std::unique_ptr<Socket> socket;
  std::atomic<bool> closed = false;
};

class ListeningSocket final : public EventEngine::Listener {
 public:
  explicit ListeningSocket(std::shared_ptr<Acceptor> acceptor) : acceptor_(std::move(acceptor)) {}
  ~ListeningSocket() override {
    acceptor_->closed = true;
    if (acceptor_->socket) acceptor_->socket->ShutDown();
  }

  absl::StatusOr<int> Bind(const EventEngine::ResolvedAddress& address) override {
    if (acceptor_->socket) return absl::FailedPreconditionError("a listener takes one address");
    const int family = address.address()->sa_family;
    std::unique_ptr<Socket> bound = Socket::Open(family);
    bound->SetOption(SOL_SOCKET, SO_REUSEADDR, 1);
    if (family == AF_INET6) bound->SetOption(IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(bound->descriptor(), address.address(), address.size()) != 0 ||
        listen(bound->descriptor(), SOMAXCONN) != 0) {
      return absl::ErrnoToStatus(errno, "bind");
    }
    acceptor_->socket = std::move(bound);
    // Both families keep the port in one place.
    const EventEngine::ResolvedAddress local = AddressOf(*acceptor_->socket, getsockname);
    return ntohs(reinterpret_cast<const sockaddr_in*>(local.address())->sin_port);
  }

  absl::Status Start() override {
    acceptor_->AwaitConnection();
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<Acceptor> acceptor_;
};

}  // namespace

std::unique_ptr<EventEngine::Listener> MakeListeningSocket(
    EventEngine& timers, const Pollers& pollers, EventEngine::Listener::AcceptCallback on_accept,
    absl::AnyInvocable<void(absl::Status)> on_shutdown,
    std::unique_ptr<MemoryAllocatorFactory> allocators) {
  auto acceptor = std::make_shared<Acceptor>(timers, pollers);
  acceptor->on_accept = std::move(on_accept);
  acceptor->on_shutdown = std::move(on_shutdown);
  acceptor->allocators = std::move(allocators);
  return std::make_unique<ListeningSocket>(std::move(acceptor));
}

}  // namespace tilegraph::network
