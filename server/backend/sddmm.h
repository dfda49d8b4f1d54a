#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "server/backend/graph.h"

namespace tilegraph::backend {

// Scores the edges of one version of a graph. Make and use it inside Device::Run.
class EdgeScorer {
 public:
  // The first for a version puts its edges on the device, where they stay with it.
  static absl::StatusOr<EdgeScorer> Create(const Graph& graph);

  // The device memory that Score takes at its peak.
  static int64_t WorkBytes(const Graph& graph, const at::Tensor& x);

  // x[i]·y[j] for each entry (i, j), in the user's edge order and of the type of x. The caller has
  // checked that x is [rows, width] and y is [cols, width], of one float type.
  absl::StatusOr<at::Tensor> Score(const at::Tensor& x, const at::Tensor& y) const;

 private:
  EdgeScorer(const Graph& graph, std::shared_ptr<const SparseMatrix> matrix);

  std::shared_ptr<const SparseMatrix> matrix_;
  kernels::CsrView entries_;
  at::Tensor segments_;
  at::Tensor order_;  // undefined where the user's order is the entries' own
};

}  // namespace tilegraph::backend
