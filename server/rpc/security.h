#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "server/base/address.h"
#include "server/rpc/gate.h"

namespace tilegraph::rpc {

struct SecurityOptions {
  // Paths; empty where not used.
  std::string certificate;
  std::string key;
  std::string client_ca;
  std::string access_file;
  // Allows an address beyond loopback without TLS or without credentials.
  bool insecure_open = false;
};

// Refuses an address that the options would leave unprotected.
absl::Status CheckSecurity(const base::Address& address, const SecurityOptions& options);

// The contents of the TLS files, as PEM.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string client_ca;

  bool operator==(const TlsFiles&) const = default;
};

// Reads the files every second, and keeps a gate's access list up to date. While a file is broken,
// what it last held stays in use. Thread-safe.
class SecurityWatcher {
 public:
  // Fails if a file is broken now. `gate` outlives the watcher.
  static absl::StatusOr<std::unique_ptr<SecurityWatcher>> Start(const SecurityOptions& options,
                                                                Gate& gate);
  ~SecurityWatcher();

  // Empty if they have not changed since the last call.
  std::optional<TlsFiles> TakeNewTlsFiles();

 private:
  SecurityWatcher(SecurityOptions options, Gate& gate);

  absl::Status LoadTls();
  absl::Status LoadAccess();
  void Watch();

  const SecurityOptions options_;
  Gate& gate_;
  std::optional<TlsFiles> tls_;
  std::optional<AccessList> access_;
  absl::Mutex mutex_;
  std::optional<TlsFiles> new_tls_ ABSL_GUARDED_BY(mutex_);
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace tilegraph::rpc
