#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/rpc/access.h"

namespace tilegraph::rpc {

struct Method {
  std::string_view label;  // for metrics: the RPC's own name, or "unknown"
  Role needs;
  bool answers_while_restoring = false;  // it says how the server is, and no more
};

// Looks up "/package.Service/Method". A method reads if its idempotency_level is NO_SIDE_EFFECTS
// and changes otherwise, so a new RPC is guarded before anyone thinks of it. Health needs no role.
Method FindMethod(std::string_view path);

// What a caller has shown.
struct Credentials {
  std::string_view authorization;  // the header's value
  std::span<const std::string_view> certificate_names;
};

// Decides, for every call to every service, whether it may go on to its handler. Thread-safe.
class Gate {
 public:
  // A read-only gate refuses changes, and points to `writer` if that is not empty.
  Gate(bool read_only, std::string_view writer);

  // Until this is first called, every caller has every role.
  void SetAccess(AccessList access);

  // A gate starts closed. What its state keeps out gets UNAVAILABLE.
  enum class State { kClosed, kRestoring, kOpen };
  void SetState(State state) { state_ = state; }

  absl::Status Admit(const Method& method, const Credentials& credentials) const;

 private:
  absl::Status Authorize(const Method& method, const Credentials& credentials) const;

  const absl::Status change_refusal_;
  std::atomic<State> state_ = State::kClosed;
  mutable absl::Mutex mutex_;
  std::optional<AccessList> access_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tilegraph::rpc
