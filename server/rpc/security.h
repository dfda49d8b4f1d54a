#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/notification.h"
#include "server/base/address.h"
#include "server/rpc/gate.h"

namespace tilegraph::rpc {

// How often the files below are read again.
inline constexpr int kReloadSeconds = 1;

struct SecurityOptions {
  // Paths; empty where not used.
  std::string certificate;
  std::string key;
  std::string client_ca;
  std::string access_file;
  // Allows an address beyond loopback without TLS or without credentials.
  bool insecure_open = false;
};

// Refuses an address that the options would leave unprotected, and TLS files that cannot be used.
absl::Status CheckSecurity(const base::Address& address, const SecurityOptions& options);

// Keeps a gate's access list that of a file. While the file is broken, the last good list holds.
class AccessFileWatcher {
 public:
  // Fails if the file is broken now. `gate` outlives the watcher.
  static absl::StatusOr<std::unique_ptr<AccessFileWatcher>> Start(const SecurityOptions& options,
                                                                  Gate& gate);
  ~AccessFileWatcher();

 private:
  AccessFileWatcher(SecurityOptions options, Gate& gate);

  // Returns whether the list has changed.
  absl::StatusOr<bool> Load();
  void Watch();

  const SecurityOptions options_;
  Gate& gate_;
  std::optional<AccessList> loaded_;
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace tilegraph::rpc
