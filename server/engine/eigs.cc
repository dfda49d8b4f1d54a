#include "server/engine/eigs.h"

#include <ATen/ops/full.h>

#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "common/status.h"
#include "kernels/format/asymmetry.h"
#include "server/backend/lanczos.h"
#include "server/engine/operands.h"

namespace tilegraph::engine {
namespace {

// A matrix that was scaled or multiplied in floating point is symmetric only to this many
// roundings.
constexpr double kSymmetryRoundings = 8;

template <typename... Pieces>
absl::Status Unsuitable(const store::GraphVersion& graph, const Pieces&... why) {
  return absl::FailedPreconditionError(
      absl::StrCat("the graph ", base::Quoted(graph.name), " ", why...));
}

std::string NodeName(const store::GraphVersion& graph, int32_t row) {
  return store::Describe(graph.nodes.table().IdsOf({&row, 1}), 0);
}

absl::Status Check(const EigsRequest& request, const store::GraphVersion& graph) {
  const backend::Graph& matrix = *graph.matrix;
  if (matrix.rows() != matrix.cols()) {
    return Unsuitable(graph, "is ", matrix.rows(), " x ", matrix.cols(),
                      ", so it is not symmetric; its product with its transpose is");
  }
  if (matrix.complex()) {
    return Unsuitable(graph, "is complex, and eigs needs a real symmetric matrix");
  }
  if (request.k < 1 || request.k > std::min(matrix.rows(), backend::kMostEigenpairs)) {
    return Invalid("k is ", request.k, "; it must be at least 1, and at most both the matrix's ",
                   matrix.rows(), " rows and ", backend::kMostEigenpairs);
  }
  if (std::isnan(request.tolerance) || request.tolerance < backend::kLeastEigenTolerance ||
      request.tolerance >= 1) {
    return Invalid("the tolerance is ", request.tolerance, "; it must be at least ",
                   backend::kLeastEigenTolerance, " and below 1");
  }
  if (request.max_products.value_or(1) < 1) {
    return Invalid("the most iterations must be at least 1, not ", *request.max_products);
  }
  return absl::OkStatus();
}

// Whether the matrix is symmetric exactly, rather than to within rounding. An error if neither.
absl::StatusOr<bool> IsExactlySymmetric(const store::GraphVersion& graph) {
  if (graph.symmetric) return true;
  const kernels::Asymmetry worst = kernels::LargestAsymmetry(*graph.matrix->HostMatrix());
  const double rounding = graph.matrix->value_type() == kernels::DType::kFloat32
                              ? std::numeric_limits<float>::epsilon()
                              : std::numeric_limits<double>::epsilon();
  if (worst.size() <= kSymmetryRoundings * rounding) return worst.size() == 0;
  const std::string row = NodeName(graph, worst.row), column = NodeName(graph, worst.column);
  return Unsuitable(graph, absl::StrFormat("is not symmetric: A[%s, %s] is %.15g, but A[%s, %s] is "
                                           "%.15g. --undirected adds missing reverse edges at load",
                                           row, column, worst.value, column, row, worst.mirror));
}

// Each operator is one SpMM with options. Use it inside Device::Run.
class GraphOperator {
 public:
  static absl::StatusOr<GraphOperator> Create(const store::GraphVersion& graph, Operator of,
                                              bool exactly_symmetric) {
    GraphOperator made;
    TG_ASSIGN_OR_RETURN(made.matrix_, graph.matrix->Matrix());
    if (!exactly_symmetric) {
      TG_ASSIGN_OR_RETURN(made.transposed_, graph.matrix->Transposed());
    }
    if (of == Operator::kMatrix) return made;

    const at::Tensor ones = at::full({graph.matrix->rows()}, 1.0,
                                     at::dtype(at::kDouble).device(graph.device().torch_device()));
    const at::Tensor degrees = ones.new_empty(ones.sizes());
    TG_RETURN_IF_ERROR(made(ones.unsqueeze(1), degrees.unsqueeze(1)));
    made.adds_self_ = of != Operator::kNormalizedAdjacency;
    if (of == Operator::kLaplacian) {
      made.options_ = {.row_scale = ones.neg(), .self_scale = degrees};
      made.self_norm_ = degrees.abs().max().item<double>();
      return made;
    }
    if (const auto [least, row] = degrees.min(0); least.item<double>() < 0) {
      return Unsuitable(graph, "cannot be normalised: the weights of the node ",
                        NodeName(graph, row.item<int32_t>()), " add up to ", least.item<double>());
    }
    const at::Tensor scale = degrees.rsqrt().masked_fill_(degrees.eq(0), 0);
    made.options_ = {.row_scale = made.adds_self_ ? scale.neg() : scale, .column_scale = scale};
    made.self_norm_ = made.adds_self_ ? 1 : 0;
    return made;
  }

  absl::Status operator()(const at::Tensor& x, const at::Tensor& y) const {
    backend::SpmmOptions options = options_;
    if (adds_self_) options.self = x;
    options.out = y;
    TG_RETURN_IF_ERROR(matrix_->Spmm(x, options).status());
    if (!transposed_) return absl::OkStatus();
    options.out = at::Tensor();
    TG_ASSIGN_OR_RETURN(const at::Tensor mirrored, transposed_->Spmm(x, options));
    y.lerp_(mirrored, 0.5);
    return absl::OkStatus();
  }

  // Of a Laplacian's D or I, from which the rest is subtracted.
  double self_norm() const { return self_norm_; }

 private:
  std::shared_ptr<const backend::SparseMatrix> matrix_;
  std::shared_ptr<const backend::SparseMatrix> transposed_;  // set to use (A + Aᵀ)/2 for A
  backend::SpmmOptions options_;
  bool adds_self_ = false;
  double self_norm_ = 0;
};

absl::StatusOr<EigsResult> Solve(Call& call, const store::GraphHandle& graph,
                                 const EigsRequest& request) {
  TG_ASSIGN_OR_RETURN(const bool exactly_symmetric, IsExactlySymmetric(*graph));
  const int64_t rows = graph->matrix->rows();
  backend::Eigenpairs pairs;
  const auto solve = [&]() -> absl::StatusOr<at::Tensor> {
    TG_ASSIGN_OR_RETURN(const GraphOperator multiply,
                        GraphOperator::Create(*graph, request.of, exactly_symmetric));
    const backend::EigenProblem problem{
        .rows = rows,
        .multiply = std::cref(multiply),
        .k = request.k,
        .tolerance = request.tolerance,
        .least_norm = multiply.self_norm(),
        .max_products = request.max_products.value_or(10'000 + 2'000 * request.k),
        .check_wanted = [&] { return call.CheckWanted(); }};
    TG_ASSIGN_OR_RETURN(pairs, backend::LargestEigenpairs(graph->device(), problem));
    return pairs.vectors;
  };
  TG_ASSIGN_OR_RETURN(Dense vectors,
                      Compute(call, graph->device(), backend::EigenBytes(rows, request.k), solve));
  return EigsResult{std::move(pairs.values), std::move(pairs.residuals), std::move(vectors),
                    pairs.products, graph};
}

}  // namespace

absl::Status Eigs(Engine& engine, const CallPtr& call, EigsRequest request,
                  Reply<EigsResult> reply) {
  call->trace.operation = "eigs";
  TG_ASSIGN_OR_RETURN(const store::GraphHandle graph, FindGraph(engine, *call, request.graph));
  TG_RETURN_IF_ERROR(Check(request, *graph));
  // Even a small matrix may need thousands of products.
  return engine.LaneFor(graph->device(), absl::InfiniteDuration())
      .Submit(call,
              [call, graph, request = std::move(request),
               reply = std::move(reply)]() mutable -> absl::Status {
                TG_ASSIGN_OR_RETURN(EigsResult result, Solve(*call, graph, request));
                return reply(std::move(result));
              });
}

}  // namespace tilegraph::engine
