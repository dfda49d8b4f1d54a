#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/base/address.h"

struct event_base;
struct evhttp;
struct evhttp_request;

namespace tilegraph::metrics {

// The port for probes and scrapes. It needs no credentials and serves nothing else:
//
//   /livez    200 while the process works
//   /readyz   200 while it should get traffic, else 503
//   /metrics  Prometheus' text format
//
// It has an event loop of its own, so it waits neither behind requests nor for a slow peer.
class HttpServer {
 public:
  // Called from the loop's thread until the server is destroyed. Neither may wait.
  struct Sources {
    std::function<bool()> ready;
    std::function<std::string()> metrics;
  };

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const base::Address& address,
                                                           Sources sources);
  ~HttpServer();

  // With the port that was bound.
  const base::Address& address() const { return address_; }

 private:
  HttpServer(base::Address address, Sources sources);

  static void Answer(evhttp_request* request, void* self);

  base::Address address_;
  const Sources sources_;
  std::unique_ptr<event_base, void (*)(event_base*)> loop_;
  std::unique_ptr<evhttp, void (*)(evhttp*)> http_;
  std::thread thread_;
};

}  // namespace tilegraph::metrics
