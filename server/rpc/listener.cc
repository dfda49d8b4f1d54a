#include "server/rpc/listener.h"

#include <grpc/credentials.h>
#include <grpc/grpc_security.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/server_interceptor.h>

#include <algorithm>
#include <climits>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/status.h"

namespace tilegraph::rpc {
namespace {

namespace experimental = grpc::experimental;

std::string_view View(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

std::vector<std::string_view> CertificateNames(const grpc_auth_context* peer) {
  std::vector<std::string_view> names;
  for (const char* kind : {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
    grpc_auth_property_iterator found = grpc_auth_context_find_properties_by_name(peer, kind);
    while (const grpc_auth_property* name = grpc_auth_property_iterator_next(&found)) {
      names.emplace_back(name->value, name->value_length);
    }
  }
  return names;
}

// gRPC asks before each handshake. Its own file watcher would drop a good certificate for a broken
// one, and then fail every new connection.
grpc_ssl_certificate_config_reload_status FetchTlsFiles(
    void* watcher, grpc_ssl_server_certificate_config** config) {
  const std::optional<TlsFiles> files = static_cast<SecurityWatcher*>(watcher)->TakeNewTlsFiles();
  if (!files) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  const grpc_ssl_pem_key_cert_pair identity = {files->key.c_str(), files->certificate.c_str()};
  *config = grpc_ssl_server_certificate_config_create(
      files->client_ca.empty() ? nullptr : files->client_ca.c_str(), &identity, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

grpc_server_credentials* NewTransport(const SecurityOptions& security, SecurityWatcher& watcher) {
  if (security.certificate.empty()) return grpc_insecure_server_credentials_create();
  // A client certificate is never required: health needs no credential, and a token does as well.
  const auto request = security.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                  : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY;
  return grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config_fetcher(request, FetchTlsFiles,
                                                                      &watcher));
}

// TLS or plaintext, with the gate in front of every call. gRPC asks on a call's headers, so the
// body of a refused one is never parsed. This uses the C API, since C++'s AuthMetadataProcessor
// cannot be had without TLS.
class GatedCredentials final : public grpc::ServerCredentials {
 public:
  GatedCredentials(grpc_server_credentials* transport, const Gate& gate, metrics::Metrics& metrics)
      : ServerCredentials(transport) {
    grpc_server_credentials_set_auth_metadata_processor(
        c_creds(), {.process = Process,
                    .destroy = [](void* state) { delete static_cast<State*>(state); },
                    .state = new State{gate, metrics}});
  }

 private:
  struct State {
    const Gate& gate;
    metrics::Metrics& metrics;
  };

  static void Process(void* state, grpc_auth_context* peer, const grpc_metadata* headers,
                      size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
    const auto header = [&](std::string_view name) {
      for (const grpc_metadata& each : std::span(headers, count)) {
        if (View(each.key) == name) return View(each.value);
      }
      return std::string_view();
    };
    const auto& [gate, metrics] = *static_cast<State*>(state);
    const Method method = FindMethod(header(":path"));
    const absl::Status status =
        gate.Admit(method, {header("authorization"), CertificateNames(peer)});
    if (!status.ok()) metrics.RecordCall(method.label, status.code(), absl::ZeroDuration());
    done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.code()),
         absl::StatusMessageAsCStr(status));
  }
};

// Counts a call that the gate let through, and lives until its reply has been sent.
class CallRecorder final : public experimental::Interceptor {
 public:
  CallRecorder(std::string_view label, metrics::Metrics& metrics, std::atomic<int>& in_flight)
      : label_(label), metrics_(metrics), in_flight_(in_flight) {
    ++in_flight_;
  }
  ~CallRecorder() override { --in_flight_; }

  void Intercept(experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(experimental::InterceptionHookPoints::PRE_SEND_STATUS)) {
      const auto code = static_cast<absl::StatusCode>(batch->GetSendStatus().error_code());
      metrics_.RecordCall(label_, code, absl::Now() - start_);
    }
    batch->Proceed();
  }

 private:
  const std::string_view label_;
  metrics::Metrics& metrics_;
  std::atomic<int>& in_flight_;
  const absl::Time start_ = absl::Now();
};

class CallRecorderFactory final : public experimental::ServerInterceptorFactoryInterface {
 public:
  CallRecorderFactory(metrics::Metrics& metrics, std::atomic<int>& in_flight)
      : metrics_(metrics), in_flight_(in_flight) {}

  experimental::Interceptor* CreateServerInterceptor(experimental::ServerRpcInfo* call) override {
    const Method method = FindMethod(absl::NullSafeStringView(call->method()));
    return method.needs == Role::kNone ? nullptr
                                       : new CallRecorder(method.label, metrics_, in_flight_);
  }

 private:
  metrics::Metrics& metrics_;
  std::atomic<int>& in_flight_;
};

// As gRPC's options have it: INT_MAX is without end.
int Milliseconds(absl::Duration duration) {
  return std::min<int64_t>(absl::ToInt64Milliseconds(duration), INT_MAX);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const ListenerOptions& options,
                                                          Services services,
                                                          metrics::Metrics& metrics) {
  TG_RETURN_IF_ERROR(CheckSecurity(options.address, options.security));
  std::unique_ptr<Listener> listener(new Listener(options, std::move(services)));
  TG_ASSIGN_OR_RETURN(listener->watcher_,
                      SecurityWatcher::Start(options.security, listener->gate_));

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                             Milliseconds(options.max_connection_age));
  // Notice clients that have vanished, and let clients check the same of the server.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, Milliseconds(absl::Minutes(1)));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             Milliseconds(absl::Seconds(1)));

  builder.AddListeningPort(
      options.address.ToString(),
      std::make_shared<GatedCredentials>(NewTransport(options.security, *listener->watcher_),
                                         listener->gate_, metrics),
      &listener->address_.port);
  std::vector<std::unique_ptr<experimental::ServerInterceptorFactoryInterface>> interceptors;
  interceptors.push_back(
      std::make_unique<CallRecorderFactory>(metrics, listener->calls_in_flight_));
  builder.experimental().SetInterceptorCreators(std::move(interceptors));
  for (const auto& service : listener->services_) builder.RegisterService(service.get());

  listener->server_ = builder.BuildAndStart();
  if (listener->server_ == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on --listen ", options.address.ToString(),
                     ": the address is already in use, or is not this machine's"));
  }
  // gRPC's health service starts out as serving, which the closed gate has hidden.
  listener->SetReady(false);
  listener->server_->GetHealthCheckService()->SetServingStatus("liveness", true);
  listener->gate_.SetState(Gate::State::kRestoring);
  return listener;
}

Listener::Listener(const ListenerOptions& options, Services services)
    : address_(options.address),
      services_(std::move(services)),
      gate_(options.read_only, options.writer) {}

Listener::~Listener() = default;

void Listener::SetReady(bool ready) {
  if (ready) gate_.SetState(Gate::State::kOpen);
  for (const char* name : {"", "readiness"}) {
    server_->GetHealthCheckService()->SetServingStatus(name, ready);
  }
}

void Listener::Stop(absl::Time deadline) {
  // Shutdown answers CANCELLED, which stock clients do not retry, to calls that have not reached a
  // handler yet. So turn new ones away first, and give those just past the gate time to get there.
  gate_.SetState(Gate::State::kClosed);
  do {
    absl::SleepFor(absl::Milliseconds(100));
  } while (calls_in_flight_ > 0 && absl::Now() < deadline);
  LOG_IF(WARNING, calls_in_flight_ > 0)
      << "Cancelling calls in flight: " << calls_in_flight_.load();
  // It would also wait 20 s for a peer that has nothing in flight and does not say goodbye.
  server_->Shutdown(absl::ToChronoTime(std::min(deadline, absl::Now() + absl::Seconds(1))));
}

}  // namespace tilegraph::rpc
