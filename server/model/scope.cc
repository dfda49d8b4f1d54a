#include "server/model/scope.h"

#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "common/status.h"
#include "kernels/format/longest_row.h"

namespace tilegraph::model {
namespace {

using Matrix = std::shared_ptr<const backend::SparseMatrix>;

class WholeGraph final : public Scope {
 public:
  WholeGraph(const backend::Graph& graph, const at::Tensor& features) : Scope(graph, features) {}

  int64_t Rows(int /*hops*/) const override { return graph_.rows(); }
  at::Tensor Features(int /*hops*/) override {
    return features_.defined() ? features_ : graph_.AllFeatures();
  }
  at::Tensor Select(const at::Tensor& rows, int /*hops*/) override { return rows; }

  absl::StatusOr<at::Tensor> Spmm(int /*hops*/, bool reverse, const at::Tensor& x,
                                  const backend::SpmmOptions& options) override {
    if (!reverse) return graph_.Spmm(x, options);
    TG_ASSIGN_OR_RETURN(const Matrix matrix, graph_.Transposed());
    return matrix->Spmm(x, options);
  }

  absl::StatusOr<at::Tensor> Attend(int /*hops*/, bool reverse,
                                    const backend::AttentionOptions& options) override {
    TG_ASSIGN_OR_RETURN(const Matrix matrix, reverse ? graph_.Transposed() : graph_.Matrix());
    return backend::Attend(*matrix, backend::RowSegments(graph_, *matrix, reverse), options);
  }

  at::Tensor PerNode(std::string_view key, Make make) override {
    return graph_.Derived(key, [&] {
      std::vector<int32_t> nodes(graph_.rows());
      std::iota(nodes.begin(), nodes.end(), 0);
      return make(nodes);
    });
  }
};

class LocalBlocks final : public Scope {
 public:
  LocalBlocks(const backend::Graph& graph, const at::Tensor& features, const Neighborhood& around)
      : Scope(graph, features), around_(around), blocks_(around.hops()) {}

  int64_t Rows(int hops) const override { return std::ssize(around_.Within(hops)); }
  at::Tensor Features(int hops) override {
    return features_.defined() ? Select(features_, hops) : graph_.FeaturesOf(around_.Within(hops));
  }
  at::Tensor Select(const at::Tensor& rows, int hops) override {
    return rows.index_select(0, UploadIndices(graph_.device(), around_.Within(hops)));
  }

  absl::StatusOr<at::Tensor> Spmm(int hops, bool /*reverse*/, const at::Tensor& x,
                                  const backend::SpmmOptions& options) override {
    TG_ASSIGN_OR_RETURN(const Matrix block, Block(hops));
    return block->Spmm(x, options);
  }

  absl::StatusOr<at::Tensor> Attend(int hops, bool /*reverse*/,
                                    const backend::AttentionOptions& options) override {
    TG_ASSIGN_OR_RETURN(const Matrix block, Block(hops));
    return backend::Attend(*block, backend::RowSegments(*block), options);
  }

  at::Tensor PerNode(std::string_view key, Make make) override {
    at::Tensor& made = per_node_[std::string(key)];
    if (!made.defined()) made = graph_.device().ToDevice(make(around_.nodes()));
    return made;
  }

 private:
  absl::StatusOr<Matrix> Block(int hops) {
    if (blocks_[hops] == nullptr) {
      TG_ASSIGN_OR_RETURN(blocks_[hops],
                          backend::SparseMatrix::Create(
                              graph_.device(), std::make_shared<kernels::Csr>(around_.Block(hops)),
                              {.transient = true, .plain = true}));
    }
    return blocks_[hops];
  }

  const Neighborhood& around_;
  std::vector<Matrix> blocks_;
  std::map<std::string, at::Tensor> per_node_;
};

}  // namespace

std::unique_ptr<Scope> Scope::Whole(const backend::Graph& graph, const at::Tensor& features) {
  return std::make_unique<WholeGraph>(graph, features);
}

std::unique_ptr<Scope> Scope::Around(const backend::Graph& graph, const at::Tensor& features,
                                     const Neighborhood& around) {
  return std::make_unique<LocalBlocks>(graph, features, around);
}

at::Tensor UploadIndices(const backend::Device& device, std::span<const int32_t> indices) {
  return device.Upload(indices.data(), std::ssize(indices), at::kInt);
}

absl::StatusOr<Matrix> TransientMatrix(backend::Device& device, kernels::Csr matrix) {
  // Planning on the host takes longer than the products, unless a row is too long for one block.
  constexpr int32_t kLongestPlainRow = 4096;
  const bool plain = kernels::LongestRow(matrix) <= kLongestPlainRow;
  return backend::SparseMatrix::Create(device,
                                       std::make_shared<const kernels::Csr>(std::move(matrix)),
                                       {.transient = true, .plain = plain});
}

}  // namespace tilegraph::model
