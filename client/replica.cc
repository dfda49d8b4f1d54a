#include "client/replica.h"

#include <grpcpp/channel.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/security/credentials.h>
#include <openssl/crypto.h>

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "inference/open_inference.pb.h"
#include "tilegraph/v1/algebra.pb.h"

namespace tilegraph::client {
namespace {

struct Method {
  std::string path;
  bool idempotent = false;
};

// Every call has a request type of its own.
const Method& MethodOf(const Message& request) {
  using Methods = absl::flat_hash_map<const google::protobuf::Descriptor*, Method>;
  static const Methods* const methods = [] {
    auto* found = new Methods;
    for (const auto* file :
         {v1::SpmmRequest::descriptor()->file(), v1::EigsRequest::descriptor()->file(),
          inference::ModelInferRequest::descriptor()->file()}) {
      const google::protobuf::ServiceDescriptor& service = *file->service(0);
      for (int i = 0; i < service.method_count(); ++i) {
        const google::protobuf::MethodDescriptor& method = *service.method(i);
        (*found)[method.input_type()] = {absl::StrCat("/", service.full_name(), "/", method.name()),
                                         method.options().idempotency_level() !=
                                             google::protobuf::MethodOptions::IDEMPOTENCY_UNKNOWN};
      }
    }
    return found;
  }();
  return methods->at(request.GetDescriptor());
}

std::shared_ptr<grpc::ChannelCredentials> Credentials(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  // gRPC's threads can outlive main, and OpenSSL's exit handler would free what they still use.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  return grpc::SslCredentials({.pem_root_certs = tls->authorities,
                               .pem_private_key = tls->key,
                               .pem_cert_chain = tls->certificate});
}

}  // namespace

bool IsIdempotent(const Message& request) { return MethodOf(request).idempotent; }

Replica::Replica(std::string address, const std::string& authority, const Options& options)
    : address_(std::move(address)),
      authority_(options.tls && !options.tls->server_name.empty() ? options.tls->server_name
                                                                  : authority),
      authorization_(options.token.empty() ? "" : "Bearer " + options.token),
      credentials_(Credentials(options.tls)),
      first_(Dial(/*watch_health=*/false)) {}

std::shared_ptr<grpc::Channel> Replica::Dial(bool watch_health) const {
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, authority_);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // or channels share one connection
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // A machine that vanishes closes no connection.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (watch_health) {
    arguments.SetServiceConfigJSON(R"({"loadBalancingConfig": [{"round_robin": {}}],
                                       "healthCheckConfig": {"serviceName": ""}})");
  }
  const char* scheme = address_.starts_with('[') ? "ipv6:" : "ipv4:";
  return grpc::CreateCustomChannel(scheme + address_, credentials_, arguments);
}

std::shared_ptr<grpc::Channel> Replica::Connection(int index) {
  if (index == 0) return first_;
  absl::MutexLock lock(mutex_);
  while (std::ssize(further_) < index) further_.push_back(Dial(/*watch_health=*/false));
  return further_[index - 1];
}

Replica::State Replica::state() const {
  switch (first_->GetState(/*try_to_connect=*/true)) {
    case GRPC_CHANNEL_READY:
      return State::kConnected;
    case GRPC_CHANNEL_IDLE:
    case GRPC_CHANNEL_CONNECTING:
      return State::kConnecting;
    default:
      return State::kUnreachable;
  }
}

void Replica::AwaitConnection(absl::Time deadline) const {
  const grpc_connectivity_state seen = first_->GetState(/*try_to_connect=*/true);
  if (seen == GRPC_CHANNEL_IDLE || seen == GRPC_CHANNEL_CONNECTING) {
    first_->WaitForStateChange(seen, absl::ToChronoTime(deadline));
  }
}

std::string Replica::WhyUnreachable() {
  if (state() != State::kUnreachable) return "the connection timed out";
  // gRPC gives the cause only to a call, as "failed to connect ... ipv4:ADDRESS: cause".
  v1::ServerStatus unused;
  const absl::Status status = Call(v1::GetStatusRequest(), &unused, absl::Now() + absl::Seconds(1));
  const std::string_view message = status.message();
  const std::string port = address_.substr(address_.rfind(':')) + ": ";
  const size_t at = message.find(port);
  return std::string(at == message.npos ? message : message.substr(at + port.size()));
}

bool Replica::Serving() {
  // Such a channel is ready only while its server is healthy. Calls do not use it, because those
  // that need a held tensor must still reach a server that drains.
  absl::MutexLock lock(mutex_);
  if (!health_watch_) health_watch_ = Dial(/*watch_health=*/true);
  return health_watch_->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_READY;
}

absl::Status Replica::Call(const Message& request, Message* response, absl::Time deadline,
                           int connection) {
  grpc::ClientContext context;
  if (deadline != absl::InfiniteFuture()) context.set_deadline(absl::ToChronoTime(deadline));
  if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);

  const std::shared_ptr<grpc::Channel> channel = Connection(connection);
  grpc::CompletionQueue queue;
  grpc::Status status;
  const auto call = grpc::TemplatedGenericStub<Message, Message>(channel).PrepareUnaryCall(
      &context, MethodOf(request).path, request, &queue);
  call->StartCall();
  call->Finish(response, &status, /*tag=*/&status);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);

  auto code = static_cast<absl::StatusCode>(status.error_code());
  // This client cancels nothing, so a cancellation comes from a server that is shutting down. And
  // gRPC may report a lost connection as UNKNOWN before the channel's state shows it.
  if (code == absl::StatusCode::kCancelled ||
      (code == absl::StatusCode::kUnknown &&
       status.error_message().starts_with("Stream removed")) ||
      ((code == absl::StatusCode::kUnknown || code == absl::StatusCode::kInternal) &&
       channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY)) {
    code = absl::StatusCode::kUnavailable;
  }
  if (code == absl::StatusCode::kUnimplemented && status.error_message().empty()) {
    return {code,
            absl::StrCat("the server at ", address_, " has no call ", MethodOf(request).path)};
  }
  return {code, status.error_message()};
}

}  // namespace tilegraph::client
