#include "server/backend/graph.h"

#include <algorithm>
#include <utility>

#include "server/backend/features.h"
#include "server/backend/live_matrix.h"

namespace tilegraph::backend {

Graph::Graph(std::shared_ptr<const LiveMatrix> matrix, std::shared_ptr<const Features> features)
    : matrix_(std::move(matrix)), features_(std::move(features)) {}

std::shared_ptr<const Graph> Graph::Create(std::shared_ptr<const SparseMatrix> matrix,
                                           at::Tensor features, EdgeOrder edge_order) {
  Device& device = matrix->device();
  const LiveCsr host({matrix, &matrix->host()}, std::move(edge_order));
  return std::shared_ptr<const Graph>(
      new Graph(std::make_shared<const LiveMatrix>(std::move(matrix), host),
                features.defined() ? std::make_shared<const Features>(device, std::move(features))
                                   : nullptr));
}

std::shared_ptr<const Graph> Graph::With(std::span<const Changes> batches) const {
  std::shared_ptr<Graph> next(new Graph(matrix_, features_));
  if (std::ranges::any_of(batches, &Changes::touches_matrix)) {
    LiveCsr host = matrix_->host();
    for (const Changes& changes : batches) host.Apply(changes);
    next->matrix_ = std::make_shared<const LiveMatrix>(base(), host);
  }
  if (features_ && std::ranges::any_of(batches, &Changes::touches_features)) {
    next->features_ = std::make_shared<const Features>(*features_, batches);
  }
  return next;
}

absl::Status Graph::Prepare() const {
  matrix_->host().SumDegrees();
  return base()->Prepare();
}

Device& Graph::device() const { return base()->device(); }
int32_t Graph::rows() const { return matrix_->host().rows(); }
int32_t Graph::cols() const { return matrix_->host().cols(); }
int64_t Graph::entries() const { return matrix_->host().entries(); }
bool Graph::binary() const { return !value_type(); }
bool Graph::complex() const { return matrix_->host().complex(); }
std::optional<kernels::DType> Graph::value_type() const { return matrix_->host().value_type(); }
int64_t Graph::feature_width() const { return features_ ? features_->base().size(1) : 0; }
const std::shared_ptr<const SparseMatrix>& Graph::base() const { return matrix_->base(); }

at::ScalarType Graph::feature_type() const {
  return features_ ? features_->base().scalar_type() : at::kFloat;
}

int64_t Graph::feature_row_bytes() const { return features_ ? features_->row_bytes() : 0; }
int64_t Graph::placed_feature_bytes() const { return features_ ? features_->base().nbytes() : 0; }

Pending Graph::pending() const {
  Pending pending = matrix_->host().pending();
  pending.feature_rows = features_ ? features_->changed_rows() : 0;
  return pending;
}

absl::StatusOr<at::Tensor> Graph::Spmm(const at::Tensor& x, const SpmmOptions& options) const {
  return matrix_->Spmm(x, options);
}

absl::StatusOr<std::shared_ptr<const SparseMatrix>> Graph::Matrix() const {
  return matrix_->Matrix();
}

absl::StatusOr<std::shared_ptr<const SparseMatrix>> Graph::Transposed() const {
  return matrix_->Transposed();
}

std::shared_ptr<const kernels::Csr> Graph::HostMatrix() const { return matrix_->HostMatrix(); }
EdgeOrder Graph::UsersEdgeOrder() const { return matrix_->UsersEdgeOrder(); }
at::Tensor Graph::AllFeatures() const { return features_ ? features_->All() : at::Tensor(); }

at::Tensor Graph::Derived(std::string_view key, absl::FunctionRef<at::Tensor()> make) const {
  return matrix_->Derived(key, make);
}

int32_t Graph::RowLength(int32_t row) const { return matrix_->host().RowLength(row); }
bool Graph::HasEntry(Entry entry) const { return matrix_->host().Has(entry); }

void Graph::AppendRow(int32_t row, std::vector<int32_t>* columns,
                      std::vector<float>* weights) const {
  matrix_->host().AppendRow(row, columns, weights);
}

Degree Graph::DegreeOf(int32_t node, bool weighted) const {
  return matrix_->host().DegreeOf(node, weighted);
}

at::Tensor Graph::FeaturesOf(std::span<const int32_t> nodes) const {
  return features_ ? features_->Of(nodes) : at::Tensor();
}

}  // namespace tilegraph::backend
