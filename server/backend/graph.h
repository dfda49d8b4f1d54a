#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/backend/sparse_matrix.h"

namespace tilegraph::backend {

// What normalisations need to know of one node. An entry counts as 1 where weights are not used.
struct Degree {
  double in = 0;         // the sum of its row, loops included
  double out = 0;        // the sum of its column, loops included
  double loops = 0;      // the sum of its diagonal entries
  double last_loop = 0;  // the last of them
  bool has_loop = false;
};

// The same for every node, as [nodes] tensors on the device: float32, and bool for has_loop.
struct Degrees {
  at::Tensor in, out, loops, last_loop, has_loop;
};

// One version of a graph: a prepared matrix, node features, and the changes made since they were
// prepared. Immutable and thread-safe. Calls that involve tensors go inside Device::Run.
class Graph {
 public:
  // `features` is [rows, width] on the matrix's device, or undefined.
  static std::shared_ptr<const Graph> Create(std::shared_ptr<const SparseMatrix> matrix,
                                             at::Tensor features);

  Device& device() const;
  int32_t rows() const;
  int32_t cols() const;
  int64_t entries() const;
  bool binary() const;

  // The whole graph. What is derived is computed on first use and kept with this version.
  absl::StatusOr<at::Tensor> Spmm(const at::Tensor& x, const SpmmOptions& options = {}) const;
  absl::StatusOr<std::shared_ptr<const SparseMatrix>> Matrix() const;  // changes included
  absl::StatusOr<std::shared_ptr<const SparseMatrix>> Transposed() const;
  const Degrees& AllDegrees(bool weighted) const;
  at::Tensor AllFeatures() const;  // undefined if there are none

  // A few nodes, at a cost that does not depend on the size of the graph.
  int32_t RowLength(int32_t row) const;
  // Appends the row's entries in column order. `weights` may be null.
  void AppendRow(int32_t row, std::vector<int32_t>* columns, std::vector<float>* weights) const;
  Degree DegreeOf(int32_t node, bool weighted) const;
  at::Tensor FeaturesOf(std::span<const int32_t> nodes) const;
};

}  // namespace tilegraph::backend
