#pragma once

#include <variant>

#include "absl/time/time.h"
#include "server/base/address.h"
#include "server/engine/engine.h"
#include "server/rpc/listener.h"

namespace tilegraph::server {

struct Flags {
  engine::EngineOptions engine;
  rpc::ListenerOptions listener;
  base::Address metrics_address = {"127.0.0.1", 8002};
  absl::Duration drain_delay;
  absl::Duration drain_timeout = absl::Seconds(30);
};

// The flags; or else the exit status, once the help or what is wrong has been printed.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace tilegraph::server
