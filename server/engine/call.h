#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/base/memory_budget.h"
#include "server/metrics/metrics.h"

namespace tilegraph::backend {
class Device;
}  // namespace tilegraph::backend

namespace tilegraph::engine {

// How a request was answered.
struct Trace {
  std::string_view operation;  // a literal, for the metrics; empty if no device was involved
  int64_t graph_version = 0;
  int64_t model_version = 0;
  std::string_view device;
  std::vector<std::string> kernels;
  bool cached = false;
  int batch_size = 1;
  metrics::Stages stages;
};

// What a front knows of a request.
struct Caller {
  absl::Time deadline = absl::InfiniteFuture();
  absl::AnyInvocable<bool() const> cancelled;  // may be null
  int64_t message_bytes = 0;
  // Called exactly once, on any thread.
  absl::AnyInvocable<void(const absl::Status&, const Trace&)> finish;
};

// One request on its way through the engine. It is a chain of steps, each of which returns an
// error, delivers the reply, or queues the next step as the last thing that it does. The call
// finishes when the last reference to it goes, with the first error if there was one.
class Call {
 public:
  Call(Caller caller, metrics::Metrics& metrics) : caller_(std::move(caller)), metrics_(metrics) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // Runs one step, and keeps the error that it returns or throws.
  void Try(absl::FunctionRef<absl::Status()> step);
  void Fail(const absl::Status& status) { status_.Update(status); }

  // DEADLINE_EXCEEDED or CANCELLED once nobody waits for the answer.
  absl::Status CheckWanted() const;

  // Reserves working memory until the call finishes.
  absl::Status Reserve(base::MemoryBudget& budget, int64_t bytes, std::string_view purpose);
  // Keeps a reservation, which may be null, until then too.
  void Keep(std::shared_ptr<const base::Reservation> room) {
    reservations_.push_back(std::move(room));
  }

  // Device::Run, counted in the trace as time spent on copying or on computing.
  absl::Status Transfer(backend::Device& device, absl::FunctionRef<absl::Status()> work);
  absl::Status Compute(backend::Device& device, absl::FunctionRef<absl::Status()> work);

  // Takes into the trace the work that the first call of a batch did for all of them.
  void ShareWorkOf(const Call& first);

  int64_t message_bytes() const { return caller_.message_bytes; }

  Trace trace;
  bool urgent = false;  // set by the lane that runs it

 private:
  Caller caller_;
  metrics::Metrics& metrics_;
  absl::Status status_;
  std::vector<std::shared_ptr<const base::Reservation>> reservations_;
};

using CallPtr = std::shared_ptr<Call>;

using Step = absl::AnyInvocable<absl::Status()>;

// The last step of an operation, supplied by the front. It is not called after an error.
template <typename Result>
using Reply = absl::AnyInvocable<absl::Status(Result)>;

}  // namespace tilegraph::engine
