#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/time/time.h"

namespace tilegraph::client {

// Certificates and keys are PEM text.
struct Tls {
  std::string authorities;  // empty trusts the system's
  std::string certificate;  // the client's own, if the server asks for one
  std::string key;
  std::string server_name;  // what the server's certificate names, if not the host dialled
};

// How far one tensor has travelled.
struct Progress {
  bool upload = false;
  int64_t done_bytes = 0;
  int64_t total_bytes = 0;
};

struct Options {
  // HOST:PORT, or several with commas between. A host stands for all of its addresses, and is
  // looked up again every few seconds.
  std::string servers = "127.0.0.1:8001";
  std::optional<Tls> tls;
  std::string token;  // needs TLS, except on loopback

  // For one call, with its transfers and retries.
  absl::Duration timeout = absl::InfiniteDuration();
  absl::Duration connect_timeout = absl::Seconds(5);
  // How long a call goes on trying after it lost its server. Until some server has answered this
  // client, calls fail at once.
  absl::Duration retry_for = absl::Seconds(10);

  int connections = 8;  // the most that one tensor is spread over
  // Called after each chunk, from any thread; for one tensor, by one thread at a time.
  std::function<void(const Progress&)> on_progress;
};

}  // namespace tilegraph::client
