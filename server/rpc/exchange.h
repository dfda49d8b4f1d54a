#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/engine/engine.h"

namespace tilegraph::v1 {
class Tensor;
}  // namespace tilegraph::v1

namespace tilegraph::engine {
struct Dense;
}  // namespace tilegraph::engine

namespace tilegraph::rpc {

// One RPC as its handler sees it: the engine's call, and the passage of tensors in and out, inline
// or by name. It lives, as do the request and the response, until the reply has been sent.
//
// A handler is `absl::Status Handle(Exchange&, const Request&, Response&)`. It runs on a network
// thread as the call's first step, so it hands the engine a Reply or continues on a lane.
class Exchange {
 public:
  Exchange(engine::Engine& engine, const engine::CallPtr& call) : engine_(engine), call_(call) {}

  engine::Engine& engine() const { return engine_; }
  engine::CallPtr call() const { return call_.lock(); }

  absl::Status ContinueOn(engine::Lane& lane, engine::Step step) const {
    return lane.Submit(call(), std::move(step));
  }
  // Runs `step` here, unless it `is_long` for a network thread.
  absl::Status Continue(bool is_long, engine::Step step) const {
    return is_long ? ContinueOn(engine_.host_lane(), std::move(step)) : step();
  }

  // The tensor, wherever it is; absent if the message is empty. Errors start with `what`.
  absl::StatusOr<engine::Dense> Read(std::string_view what, const v1::Tensor& tensor) const;

  // Inline while the reply has room and unless it is to be kept; otherwise held, and named. An
  // absent tensor leaves the message empty. A tensor on a GPU must be written from a lane.
  absl::Status Write(engine::Dense dense, v1::Tensor& tensor, bool keep = false);

  // Has a held tensor dropped if the reply that names it is never delivered.
  void Entrust(std::string name) { entrusted_.push_back(std::move(name)); }
  void DropEntrusted() const;

 private:
  engine::Engine& engine_;
  const std::weak_ptr<engine::Call> call_;
  int64_t inline_room_ = 2 * base::kMiB;
  std::vector<std::string> entrusted_;
};

}  // namespace tilegraph::rpc
