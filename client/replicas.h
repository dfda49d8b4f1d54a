#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "client/options.h"
#include "client/replica.h"

namespace tilegraph::client {

// The servers that a client spreads its calls over. Thread-safe.
//
// gRPC's own balancing picks anew for every call, and the chunks of a tensor and the call that uses
// it must all reach one process. So the addresses are kept here.
class Replicas {
 public:
  using List = std::vector<std::shared_ptr<Replica>>;

  static absl::StatusOr<std::shared_ptr<Replicas>> Create(Options options);
  ~Replicas();

  const Options& options() const { return options_; }
  std::shared_ptr<const List> all() const;

  // The next connected replica in turn: one that is serving, if there is any.
  absl::StatusOr<std::shared_ptr<Replica>> Pick(absl::Time deadline);

  bool ever_connected() const { return ever_connected_; }

 private:
  struct Host {
    std::string authority;  // as the user wrote it, with the port
    std::string name;
    std::string port;
    List replicas;  // from the last look-up that succeeded
  };

  explicit Replicas(Options options);

  // Returns the first error, if some look-up failed.
  absl::Status LookUpHosts();
  absl::Status LookUp(Host& host) const;
  absl::Status NoneAnswers(const List& replicas) const;

  const Options options_;
  std::vector<Host> hosts_;  // once `refresher_` runs, it alone uses them
  // Starts anywhere, so that short-lived clients spread too.
  std::atomic<size_t> turn_;
  std::atomic<bool> ever_connected_ = false;

  mutable absl::Mutex mutex_;
  std::shared_ptr<const List> all_ ABSL_GUARDED_BY(mutex_);
  absl::Status look_up_ ABSL_GUARDED_BY(mutex_);

  absl::Notification closing_;
  std::thread refresher_;
};

}  // namespace tilegraph::client
