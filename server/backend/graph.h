#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/backend/changes.h"
#include "server/backend/sparse_matrix.h"

namespace tilegraph::backend {

class Features;
class LiveMatrix;

// One version of a graph: a prepared matrix, node features, and the changes made since they were
// prepared. Immutable and thread-safe. Calls that involve tensors go inside Device::Run.
class Graph {
 public:
  // `features` is [rows, width] on the matrix's device, or undefined.
  static std::shared_ptr<const Graph> Create(std::shared_ptr<const SparseMatrix> matrix,
                                             at::Tensor features, EdgeOrder edge_order = nullptr);

  // The next version. It shares all that it does not change with this one, so it costs what
  // the batches touch. The caller has checked them: see Changes. Touches no device.
  std::shared_ptr<const Graph> With(std::span<const Changes> batches) const;

  // Does now what the first product, update and query would: it prepares the matrix, and adds up
  // the nodes' degrees.
  absl::Status Prepare() const;

  Device& device() const;
  int32_t rows() const;
  int32_t cols() const;
  int64_t entries() const;
  bool binary() const;
  bool complex() const;
  std::optional<kernels::DType> value_type() const;  // empty if binary
  int64_t feature_width() const;                     // 0 without features
  at::ScalarType feature_type() const;
  int64_t feature_row_bytes() const;
  int64_t placed_feature_bytes() const;  // without the rows that were added since
  Pending pending() const;
  // The matrix as it was prepared, without the changes: it tells the kernels and the tiles.
  const std::shared_ptr<const SparseMatrix>& base() const;

  // The whole graph. What is derived is computed on first use, and kept until a version changes
  // what it was derived from. While edges are pending, all but Spmm take a pass over the graph.
  absl::StatusOr<at::Tensor> Spmm(const at::Tensor& x, const SpmmOptions& options = {}) const;
  absl::StatusOr<std::shared_ptr<const SparseMatrix>> Matrix() const;  // changes included
  absl::StatusOr<std::shared_ptr<const SparseMatrix>> Transposed() const;
  std::shared_ptr<const kernels::Csr> HostMatrix() const;  // that of Matrix(); touches no device
  EdgeOrder UsersEdgeOrder() const;                        // of the entries of that matrix
  at::Tensor AllFeatures() const;                          // undefined if there are none
  // What `make` derives on the host from the matrix, and not from the features. It is kept on the
  // device, within its budget, and is complete there before any other thread gets it.
  at::Tensor Derived(std::string_view key, absl::FunctionRef<at::Tensor()> make) const;

  // A few nodes, at a cost that does not depend on the size of the graph.
  int32_t RowLength(int32_t row) const;
  bool HasEntry(Entry entry) const;
  // Appends the row's entries in column order. `weights` may be null.
  void AppendRow(int32_t row, std::vector<int32_t>* columns, std::vector<float>* weights) const;
  Degree DegreeOf(int32_t node, bool weighted) const;  // of a real square matrix
  at::Tensor FeaturesOf(std::span<const int32_t> nodes) const;

 private:
  Graph(std::shared_ptr<const LiveMatrix> matrix, std::shared_ptr<const Features> features);

  std::shared_ptr<const LiveMatrix> matrix_;
  std::shared_ptr<const Features> features_;  // null if there are none
};

}  // namespace tilegraph::backend
