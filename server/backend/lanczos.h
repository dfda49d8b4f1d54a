#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/backend/device.h"

namespace tilegraph::backend {

inline constexpr int32_t kMostEigenpairs = 1024;
inline constexpr double kLeastEigenTolerance = 1e-13;

struct EigenProblem {
  int64_t rows = 0;
  // Writes M·x to y, for a symmetric M and dense float64 tensors of [rows, width].
  std::function<absl::Status(const at::Tensor& x, const at::Tensor& y)> multiply;
  int32_t k = 1;         // at most rows and kMostEigenpairs
  double tolerance = 0;  // of each residual, relative to ‖M‖₂; at least kLeastEigenTolerance
  // Stands for ‖M‖₂ if it is larger: where M is a difference, rounding follows the size of its
  // parts.
  double least_norm = 0;
  int32_t max_products = 0;
  // Called every few products. An error ends the run.
  std::function<absl::Status()> check_wanted;
};

struct Eigenpairs {
  std::vector<double> values;     // largest first
  std::vector<double> residuals;  // ‖M·v − λ·v‖, from a product with the vectors as returned
  // [rows, k]. Each column has length 1, and its entry of largest magnitude is positive.
  at::Tensor vectors;
  int32_t products = 0;
};

// The device memory that LargestEigenpairs takes at its peak.
int64_t EigenBytes(int64_t rows, int32_t k);

// The k largest eigenvalues, each as often as it is repeated. FAILED_PRECONDITION if they do not
// converge. Gives the same bits each time. Call it inside Device::Run.
absl::StatusOr<Eigenpairs> LargestEigenpairs(Device& device, const EigenProblem& problem);

}  // namespace tilegraph::backend
