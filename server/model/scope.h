#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/backend/attention.h"
#include "server/backend/graph.h"
#include "server/model/neighborhood.h"

namespace tilegraph::model {

// The part of a graph that one forward runs on: all of it, or a neighbourhood. Operations are
// written against this, and cannot tell which.
//
// A result that lies `hops` message passes before the output is needed for Rows(hops) nodes, which
// are the first of those needed one hop earlier. `reverse` sends messages against the edges, which
// only the whole graph can do.
class Scope {
 public:
  // `features` stand in for the graph's own, if defined. All arguments must outlive the scope.
  static std::unique_ptr<Scope> Whole(const backend::Graph& graph, const at::Tensor& features);
  static std::unique_ptr<Scope> Around(const backend::Graph& graph, const at::Tensor& features,
                                       const Neighborhood& around);
  virtual ~Scope() = default;

  const backend::Graph& graph() const { return graph_; }

  virtual int64_t Rows(int hops) const = 0;
  virtual at::Tensor Features(int hops) = 0;

  // From a tensor with a row for every node of the graph.
  virtual at::Tensor Select(const at::Tensor& rows, int hops) = 0;

  // Both take messages of Rows(hops + 1) and return Rows(hops).
  virtual absl::StatusOr<at::Tensor> Spmm(int hops, bool reverse, const at::Tensor& x,
                                          const backend::SpmmOptions& options) = 0;
  virtual absl::StatusOr<at::Tensor> Attend(int hops, bool reverse,
                                            const backend::AttentionOptions& options) = 0;

  // What `make` derives on the host from the structure of the graph for all the scope's nodes. It
  // is made and put on the device once for each key. The whole graph keeps it for later calls, so
  // keys must come from a small fixed set.
  using Make = absl::FunctionRef<at::Tensor(std::span<const int32_t> nodes)>;
  virtual at::Tensor PerNode(std::string_view key, Make make) = 0;

 protected:
  Scope(const backend::Graph& graph, const at::Tensor& features)
      : graph_(graph), features_(features) {}

  const backend::Graph& graph_;
  const at::Tensor& features_;
};

// The numbers as a tensor on the device, to select rows with.
at::Tensor UploadIndices(const backend::Device& device, std::span<const int32_t> indices);

// A matrix for the products of one request.
absl::StatusOr<std::shared_ptr<const backend::SparseMatrix>> TransientMatrix(
    backend::Device& device, kernels::Csr matrix);

}  // namespace tilegraph::model
