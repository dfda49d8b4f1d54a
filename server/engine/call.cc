#include "server/engine/call.h"

#include "absl/time/clock.h"
#include "common/status.h"
#include "server/backend/device.h"

namespace tilegraph::engine {

Call::~Call() {
  reservations_.clear();  // before the caller hears back and sends its next request
  if (status_.ok() && !trace.operation.empty()) {
    metrics_.RecordStages(trace.operation, trace.stages);
    for (const std::string& kernel : trace.kernels) metrics_.RecordKernel(kernel);
  }
  if (caller_.finish) caller_.finish(status_, trace);
}

void Call::Try(absl::FunctionRef<absl::Status()> step) {
  // After a step that went well, another thread may already be running the next.
  if (const absl::Status status = backend::Catching(step); !status.ok()) Fail(status);
}

absl::Status Call::CheckWanted() const {
  if (absl::Now() >= caller_.deadline) {
    return absl::DeadlineExceededError("the deadline passed before the request could run");
  }
  if (caller_.cancelled && caller_.cancelled()) {
    return absl::CancelledError("the request was cancelled before it could run");
  }
  return absl::OkStatus();
}

absl::Status Call::Reserve(base::MemoryBudget& budget, int64_t bytes, std::string_view purpose) {
  TG_ASSIGN_OR_RETURN(base::Reservation reservation, budget.Reserve(bytes, purpose));
  Keep(std::make_shared<base::Reservation>(std::move(reservation)));
  return absl::OkStatus();
}

absl::Status Call::Transfer(backend::Device& device, absl::FunctionRef<absl::Status()> work) {
  const absl::Time start = absl::Now();
  absl::Status status = device.Run(work, {.urgent = urgent});
  trace.stages.transfer += absl::Now() - start;
  return status;
}

absl::Status Call::Compute(backend::Device& device, absl::FunctionRef<absl::Status()> work) {
  trace.device = device.name();
  return device.Run(
      work, {.urgent = urgent, .elapsed = &trace.stages.compute, .kernels = &trace.kernels});
}

void Call::ShareWorkOf(const Call& first) {
  trace.device = first.trace.device;
  trace.kernels = first.trace.kernels;
  trace.cached = first.trace.cached;
  trace.stages.transfer = first.trace.stages.transfer;
  trace.stages.compute = first.trace.stages.compute;
}

}  // namespace tilegraph::engine
