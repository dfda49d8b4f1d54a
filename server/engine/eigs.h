#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/engine/dense.h"
#include "server/engine/engine.h"
#include "server/store/graph_version.h"

namespace tilegraph::engine {

// D holds the sums of A's rows, and D^-1/2 is 0 where a sum is.
enum class Operator {
  kMatrix,               // A
  kNormalizedAdjacency,  // D^-1/2 · A · D^-1/2
  kLaplacian,            // D − A
  kNormalizedLaplacian,  // I − D^-1/2 · A · D^-1/2
};

struct EigsRequest {
  std::string graph;
  int32_t k = 1;
  Operator of = Operator::kMatrix;
  double tolerance = 1e-12;             // of each residual, relative to the operator's norm
  std::optional<int32_t> max_products;  // by default it grows with k
};

// As backend::Eigenpairs.
struct EigsResult {
  std::vector<double> values;
  std::vector<double> residuals;
  Dense vectors;
  int32_t products = 0;
  store::GraphHandle graph;
};

// FAILED_PRECONDITION for a matrix that is not real and symmetric, or if the run does not converge.
absl::Status Eigs(Engine& engine, const CallPtr& call, EigsRequest request,
                  Reply<EigsResult> reply);

}  // namespace tilegraph::engine
