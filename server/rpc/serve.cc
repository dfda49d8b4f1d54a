#include "server/rpc/serve.h"

#include <optional>

#include "absl/strings/str_join.h"
#include "tilegraph/v1/types.pb.h"

namespace tilegraph::rpc {
namespace {

void WriteTrace(const engine::Trace& trace, v1::Trace& message) {
  message.set_graph_version(trace.graph_version);
  message.set_model_version(trace.model_version);
  message.set_device(trace.device);
  message.set_kernel(absl::StrJoin(trace.kernels, ","));
  message.set_cached(trace.cached);
  message.set_batch_size(trace.batch_size);
  message.set_queue_ms(absl::ToDoubleMilliseconds(trace.stages.queue));
  message.set_transfer_ms(absl::ToDoubleMilliseconds(trace.stages.transfer));
  message.set_compute_ms(absl::ToDoubleMilliseconds(trace.stages.compute));
}

class Reactor final : public grpc::ServerUnaryReactor {
 public:
  explicit Reactor(grpc::CallbackServerContext& context) : context_(context) {}

  void Start(engine::Engine& engine, int64_t request_bytes, v1::Trace* trace_message,
             absl::FunctionRef<absl::Status(Exchange&)> first_step) {
    const auto finish = [this, trace_message](const absl::Status& status,
                                              const engine::Trace& trace) {
      if (!status.ok()) exchange_->DropEntrusted();
      if (trace_message != nullptr) WriteTrace(trace, *trace_message);
      Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
    };
    const engine::CallPtr call =
        engine.NewCall({.deadline = absl::FromChrono(context_.deadline()),
                        .cancelled = [this] { return context_.IsCancelled(); },
                        .message_bytes = request_bytes,
                        .finish = finish});
    exchange_.emplace(engine, call);
    call->Try([&] { return first_step(*exchange_); });
  }

  void OnDone() override {
    if (context_.IsCancelled()) exchange_->DropEntrusted();
    delete this;
  }

 private:
  grpc::CallbackServerContext& context_;
  std::optional<Exchange> exchange_;
};

}  // namespace

grpc::ServerUnaryReactor* StartCall(engine::Engine& engine, grpc::CallbackServerContext& context,
                                    int64_t request_bytes, v1::Trace* trace,
                                    absl::FunctionRef<absl::Status(Exchange&)> first_step) {
  auto* reactor = new Reactor(context);
  reactor->Start(engine, request_bytes, trace, first_step);
  return reactor;
}

}  // namespace tilegraph::rpc
