#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/base/address.h"
#include "server/metrics/metrics.h"
#include "server/rpc/gate.h"
#include "server/rpc/security.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace tilegraph::rpc {

struct ListenerOptions {
  base::Address address = {"127.0.0.1", 8001};
  SecurityOptions security;
  bool read_only = false;
  std::string writer;  // where a read-only server tells callers to send their changes
  // Clients are asked to reconnect this often, which is when they find new replicas.
  absl::Duration max_connection_age = absl::InfiniteDuration();
};

// The gRPC port. Every call to its services passes one Gate and is counted, with no help from the
// handlers. It adds reflection, and the standard health service with these names:
//
//   "liveness"        serving as long as the port is open
//   "", "readiness"   as last set by SetReady; not serving at first
class Listener {
 public:
  using Services = std::vector<std::shared_ptr<grpc::Service>>;

  // `metrics` outlives the listener.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const ListenerOptions& options,
                                                         Services services,
                                                         metrics::Metrics& metrics);
  ~Listener();

  // With the port that was bound.
  const base::Address& address() const { return address_; }

  // Until it has first been ready, it lets through only the calls that ask how the server is.
  void SetReady(bool ready);

  // Refuses new calls, gives those in flight until `deadline`, cancels the rest, and returns when
  // their handlers have.
  void Stop(absl::Time deadline);

 private:
  Listener(const ListenerOptions& options, Services services);

  base::Address address_;
  const Services services_;
  Gate gate_;
  std::atomic<int> calls_in_flight_ = 0;
  std::unique_ptr<SecurityWatcher> watcher_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace tilegraph::rpc
