#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/backend/lazy.h"
#include "server/backend/live_csr.h"
#include "server/backend/sparse_matrix.h"

namespace tilegraph::backend {

// The device's side of a LiveCsr: the prepared base, and what is derived from one set of changes.
// The calls are those of Graph.
class LiveMatrix {
 public:
  LiveMatrix(std::shared_ptr<const SparseMatrix> base, const LiveCsr& host)
      : base_(std::move(base)), host_(host) {}

  const std::shared_ptr<const SparseMatrix>& base() const { return base_; }
  const LiveCsr& host() const { return host_; }

  absl::StatusOr<at::Tensor> Spmm(const at::Tensor& x, const SpmmOptions& options) const;
  absl::StatusOr<std::shared_ptr<const SparseMatrix>> Matrix() const;
  absl::StatusOr<std::shared_ptr<const SparseMatrix>> Transposed() const;
  std::shared_ptr<const kernels::Csr> HostMatrix() const;
  EdgeOrder UsersEdgeOrder() const;
  at::Tensor Derived(std::string_view key, absl::FunctionRef<at::Tensor()> make) const;

 private:
  // A HostPatch on the device. Either part may be absent.
  struct Patch {
    at::Tensor amended_rows;
    DeviceCsr edits;
    std::shared_ptr<const SparseMatrix> rewritten;
  };

  absl::StatusOr<const Patch*> PatchFor(const at::Tensor& x, kernels::Reduce reduce) const;
  absl::StatusOr<Patch> MakePatch(bool amend) const;
  absl::Status Amend(const Patch& patch, const at::Tensor& x, const SpmmOptions& options) const;
  at::Tensor InverseLengths() const;

  std::shared_ptr<const SparseMatrix> base_;
  LiveCsr host_;

  Lazy<Patch> sum_patch_, rewriting_patch_;
  Lazy<std::shared_ptr<const kernels::Csr>> folded_;
  Lazy<EdgeOrder> edge_order_;
  Lazy<std::shared_ptr<const SparseMatrix>> matrix_, transposed_;
  mutable absl::Mutex mutex_;
  mutable std::map<std::string, Lazy<at::Tensor>, std::less<>> derived_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tilegraph::backend
