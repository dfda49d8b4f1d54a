#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/algebra.h"
#include "server/backend/graph.h"

namespace tilegraph::backend {

// x[i]·y[j] for each entry (i, j) of one version of a graph. Make and use it inside Device::Run.
class EdgeScorer {
 public:
  // The device memory that a scorer takes at its peak.
  static int64_t WorkBytes(const Graph& graph, const at::Tensor& x);

  // The caller has checked that x is [rows, width] and y is [cols, width], of one float type. The
  // first scorer of a version lays its edges out on the device, where they stay with it. The
  // graph outlives the scorer.
  EdgeScorer(const Graph& graph, const at::Tensor& x, const at::Tensor& y);

  // In the user's edge order, and of the type of x.
  absl::StatusOr<at::Tensor> Score() const;

 private:
  Device& device_;
  const at::ScalarType type_;
  const at::Tensor x_, y_, scores_;  // of the type that the kernel takes
  kernels::AlgebraArgs args_;
};

}  // namespace tilegraph::backend
