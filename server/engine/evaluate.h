#pragma once

#include <cstdint>
#include <optional>

#include "server/engine/forward.h"
#include "server/engine/infer.h"

namespace tilegraph::engine {

enum class Metric {
  kAccuracy,  // the share of nodes whose largest output is at their class; one with a NaN is wrong
  kSmoothL1,  // the mean of σ²d²/2 where |d| < 1/σ², and of |d| − 1/(2σ²) elsewhere
};

struct EvaluateRequest {
  ForwardRequest forward;
  std::optional<NodeList> nodes;  // by default all
  Dense targets;                  // a row for each node, of any real type
  Metric metric = Metric::kAccuracy;
  double sigma = 1;
};

struct Evaluation {
  double value = 0;
  int64_t count = 0;  // of nodes
};

// Compares a model's outputs with targets on the device, in float64. A target that is not finite,
// that float64 cannot hold, or that should be a class and is not, is INVALID_ARGUMENT.
absl::Status Evaluate(Engine& engine, const CallPtr& call, EvaluateRequest request,
                      Reply<Evaluation> reply);

}  // namespace tilegraph::engine
