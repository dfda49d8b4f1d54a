#pragma once

#include <cstdint>
#include <optional>

#include "kernels/format/metric_args.h"
#include "server/engine/forward.h"
#include "server/engine/infer.h"

namespace tilegraph::engine {

using kernels::Metric;

struct EvaluateRequest {
  ForwardRequest forward;
  std::optional<NodeList> nodes;  // by default all
  Dense targets;                  // a row for each node, of any real type
  Metric metric = Metric::kAccuracy;
  double sigma = 1;  // β is 1/σ²
};

struct Evaluation {
  double value = 0;   // the mean over all targets
  int64_t count = 0;  // of nodes
};

// Compares a model's outputs with targets on the device, in float64. A target that is not finite,
// that float64 cannot hold, or that should be a class and is not, is INVALID_ARGUMENT.
absl::Status Evaluate(Engine& engine, const CallPtr& call, EvaluateRequest request,
                      Reply<Evaluation> reply);

}  // namespace tilegraph::engine
