#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/options.h"

namespace google::protobuf {
class Message;
}
namespace grpc {
class Channel;
class ChannelCredentials;
}  // namespace grpc

namespace tilegraph::client {

using Message = google::protobuf::Message;

// Whether the API marks the call that takes this request as safe to retry.
bool IsIdempotent(const Message& request);

// One server address, and the connections to it. Thread-safe.
class Replica {
 public:
  enum class State { kConnected, kConnecting, kUnreachable };

  // `address` is numeric. `authority` is the HOST:PORT that it was found under.
  Replica(std::string address, const std::string& authority, const Options& options);

  const std::string& address() const { return address_; }

  // Of the first connection. Starts to connect if it is idle.
  State state() const;
  // Returns when state() may have changed.
  void AwaitConnection(absl::Time deadline) const;
  // "Connection refused"
  std::string WhyUnreachable();

  // Whether its health service says SERVING. The first call starts to watch that.
  bool Serving();

  // Makes the call that takes this request. Whatever means that the server went away is
  // UNAVAILABLE.
  absl::Status Call(const Message& request, Message* response, absl::Time deadline,
                    int connection = 0);

 private:
  std::shared_ptr<grpc::Channel> Dial(bool watch_health) const;
  std::shared_ptr<grpc::Channel> Connection(int index);

  const std::string address_;
  const std::string authority_;
  const std::string authorization_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  const std::shared_ptr<grpc::Channel> first_;

  absl::Mutex mutex_;
  std::vector<std::shared_ptr<grpc::Channel>> further_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<grpc::Channel> health_watch_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tilegraph::client
