#include "server/metrics/http_server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/thread.h>
#include <netinet/in.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace tilegraph::metrics {
namespace {

constexpr int kIdleSeconds = 10;
constexpr int kLongestHeaders = 16 << 10;

struct Page {
  int code;
  std::string body;
};

Page Get(std::string_view path, const HttpServer::Sources& sources) {
  if (path == "/livez") return {HTTP_OK, "live\n"};
  if (path == "/readyz") {
    return sources.ready() ? Page{HTTP_OK, "ready\n"} : Page{HTTP_SERVUNAVAIL, "not ready\n"};
  }
  if (path == "/metrics") return {HTTP_OK, sources.metrics()};
  return {HTTP_NOTFOUND, "this port serves /livez, /readyz and /metrics\n"};
}

int PortOf(int socket) {
  sockaddr_in6 bound = {};  // an IPv4 address has its port in the same place
  socklen_t size = sizeof(bound);
  getsockname(socket, reinterpret_cast<sockaddr*>(&bound), &size);
  return ntohs(bound.sin6_port);
}

event_base* NewLoop() {
  [[maybe_unused]] static const int once = evthread_use_pthreads();  // to stop it from outside
  return event_base_new();
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const base::Address& address,
                                                              Sources sources) {
  std::unique_ptr<HttpServer> server(new HttpServer(address, std::move(sources)));
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  evhttp_bound_socket* socket =
      evhttp_bind_socket_with_handle(server->http_.get(), host.c_str(), address.port);
  if (socket == nullptr) {
    return absl::ErrnoToStatus(
        errno, absl::StrCat("cannot listen on --metrics-listen ", address.ToString()));
  }
  server->address_.port = PortOf(evhttp_bound_socket_get_fd(socket));
  server->thread_ = std::thread(event_base_dispatch, server->loop_.get());
  return server;
}

HttpServer::HttpServer(base::Address address, Sources sources)
    : address_(std::move(address)),
      sources_(std::move(sources)),
      loop_(NewLoop(), event_base_free),
      http_(evhttp_new(loop_.get()), evhttp_free) {
  evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET);
  evhttp_set_max_headers_size(http_.get(), kLongestHeaders);
  evhttp_set_max_body_size(http_.get(), 0);
  evhttp_set_timeout(http_.get(), kIdleSeconds);
  evhttp_set_default_content_type(http_.get(), "text/plain; version=0.0.4; charset=utf-8");
  evhttp_set_gencb(http_.get(), Answer, this);
}

HttpServer::~HttpServer() {
  if (!thread_.joinable()) return;
  event_base_loopexit(loop_.get(), nullptr);
  thread_.join();
}

void HttpServer::Answer(evhttp_request* request, void* self) {
  const char* path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  const Page page = Get(absl::NullSafeStringView(path), static_cast<HttpServer*>(self)->sources_);
  evbuffer_add(evhttp_request_get_output_buffer(request), page.body.data(), page.body.size());
  evhttp_send_reply(request, page.code, nullptr, nullptr);
}

}  // namespace tilegraph::metrics
