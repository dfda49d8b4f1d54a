#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "absl/functional/function_ref.h"
#include "server/rpc/exchange.h"

// Implements an RPC of a callback service, which has an `engine_`, with the handler of that name.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define TG_SERVE(Rpc, Request, Response)                                                      \
  grpc::ServerUnaryReactor* Rpc(grpc::CallbackServerContext* context, const Request* request, \
                                Response* response) override {                                \
    return ::tilegraph::rpc::Serve(engine_, *context, *request, *response,                    \
                                   &::tilegraph::rpc::Rpc);                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace tilegraph::v1 {
class Trace;
}  // namespace tilegraph::v1

namespace tilegraph::rpc {

// Runs `first_step`, and finishes the RPC when the engine's call has, filling in `trace` unless
// that is null.
grpc::ServerUnaryReactor* StartCall(engine::Engine& engine, grpc::CallbackServerContext& context,
                                    int64_t request_bytes, v1::Trace* trace,
                                    absl::FunctionRef<absl::Status(Exchange&)> first_step);

inline int64_t SizeOf(const google::protobuf::MessageLite& request) {
  return request.ByteSizeLong();
}
inline int64_t SizeOf(const grpc::ByteBuffer& unparsed) { return unparsed.Length(); }

// The whole body of a method of a callback service. Exchange describes the handler.
template <typename Request, typename Response>
grpc::ServerUnaryReactor* Serve(engine::Engine& engine, grpc::CallbackServerContext& context,
                                const Request& request, Response& response,
                                absl::Status (*handler)(Exchange&, const Request&, Response&)) {
  v1::Trace* trace = nullptr;
  if constexpr (requires { response.mutable_trace(); }) trace = response.mutable_trace();
  return StartCall(engine, context, SizeOf(request), trace,
                   [&](Exchange& exchange) { return handler(exchange, request, response); });
}

}  // namespace tilegraph::rpc
