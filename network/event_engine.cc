#include "network/event_engine.h"

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>

#include "network/listening_socket.h"

namespace tilegraph::network {
namespace {

namespace experimental = grpc_event_engine::experimental;

// Serves the sockets, and what follows from their events. All else goes to gRPC's own engine.
class RunToCompletion final : public EventEngine {
 public:
  explicit RunToCompletion(int threads) : pollers_(*new Pollers(threads)) {}

  absl::StatusOr<std::unique_ptr<Listener>> CreateListener(
      Listener::AcceptCallback on_accept, absl::AnyInvocable<void(absl::Status)> on_shutdown,
      const experimental::EndpointConfig& /*config*/,
      std::unique_ptr<experimental::MemoryAllocatorFactory> allocators) override {
    return MakeListeningSocket(*stock_, pollers_, std::move(on_accept), std::move(on_shutdown),
                               std::move(allocators));
  }

  ConnectionHandle Connect(OnConnectCallback on_connect, const ResolvedAddress& address,
                           const experimental::EndpointConfig& /*config*/,
                           experimental::MemoryAllocator /*allocator*/, Duration timeout) override {
    Dial(*stock_, pollers_, address, timeout, std::move(on_connect));
    return ConnectionHandle::kInvalid;
  }
  bool CancelConnect(ConnectionHandle /*handle*/) override { return false; }  // it runs its course

  void Run(Task task) override {
    Poller::IsCurrent() ? Poller::Defer(std::move(task)) : stock_->Run(std::move(task));
  }
  void Run(Closure* closure) override {
    Run([closure] { closure->Run(); });
  }
  bool IsWorkerThread() override { return Poller::IsCurrent(); }

  TaskHandle RunAfter(Duration when, Task task) override {
    return stock_->RunAfter(when, std::move(task));
  }
  TaskHandle RunAfter(Duration when, Closure* closure) override {
    return stock_->RunAfter(when, closure);
  }
  bool Cancel(TaskHandle handle) override { return stock_->Cancel(handle); }
  absl::StatusOr<std::unique_ptr<DNSResolver>> GetDNSResolver(
      const DNSResolver::ResolverOptions& options) override {
    return stock_->GetDNSResolver(options);
  }

 private:
  const std::shared_ptr<EventEngine> stock_ = experimental::CreateEventEngine();
  const Pollers& pollers_;
};

}  // namespace

void InstallEventEngine() {
  // More than one a core on a small machine, so that slow handlers leave some free.
  const unsigned threads = std::clamp(std::thread::hardware_concurrency(), 4U, 16U);
  experimental::SetDefaultEventEngine(std::make_shared<RunToCompletion>(threads));
}

}  // namespace tilegraph::network
