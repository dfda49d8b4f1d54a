#include "server/engine/spgemm.h"

#include <algorithm>
#include <optional>

#include "absl/time/clock.h"
#include "common/status.h"
#include "server/engine/operands.h"
#include "server/engine/product.h"
#include "server/store/checked_graph.h"
#include "server/store/store.h"

namespace tilegraph::engine {
namespace {

using kernels::Csr;
using store::IdTable;

// op(A) or op(B).
struct Factor {
  IdTable RowIds() const { return transposed ? graph->ColumnIds() : graph->nodes.table(); }
  IdTable ColumnIds() const { return transposed ? graph->nodes.table() : graph->ColumnIds(); }

  std::string Describe() const {
    return absl::StrCat(transposed ? "the transpose of " : "", base::Quoted(graph->name), " (",
                        RowIds().size(), " x ", ColumnIds().size(), ")");
  }

  absl::StatusOr<std::shared_ptr<const Csr>> Matrix(Engine& engine, Call& call) const {
    std::shared_ptr<const Csr> matrix = graph->matrix->HostMatrix();
    if (!transposed || graph->symmetric) return matrix;
    TG_RETURN_IF_ERROR(call.Reserve(
        engine.host_memory(), 3 * matrix->bytes() + 8 * int64_t{matrix->cols}, "the transpose"));
    const absl::Time start = absl::Now();
    matrix = std::make_shared<const Csr>(kernels::Transpose(*matrix));
    call.trace.stages.compute += absl::Now() - start;
    return matrix;
  }

  store::GraphHandle graph;
  bool transposed = false;
};

bool HasNames(const IdTable& table) { return table.kind() != store::IdKind::kRowNumbers; }

// The first index at which two tables of one size differ.
std::optional<int32_t> FirstDifference(const IdTable& one, const IdTable& other) {
  if (!HasNames(one) && !HasNames(other)) return std::nullopt;
  const store::Ids ids = one.All();
  for (int32_t i = 0; i < one.size(); ++i) {
    if (other.Find(ids, i) != i) return i;
  }
  return std::nullopt;
}

// A matrix without ids is taken by position.
absl::Status CheckSameInnerNodes(const Factor& a, const Factor& b) {
  const IdTable columns = a.ColumnIds(), rows = b.RowIds();
  if (!HasNames(columns) || !HasNames(rows)) return absl::OkStatus();
  const std::optional<int32_t> index = FirstDifference(columns, rows);
  if (!index) return absl::OkStatus();
  const auto id = [&](const IdTable& table) {
    return store::Describe(table.IdsOf({&*index, 1}), 0);
  };
  return Invalid("the columns of ", a.Describe(), " and the rows of ", b.Describe(),
                 " are different nodes: number ", *index, " is ", id(columns), " in one and ",
                 id(rows), " in the other");
}

// Bipartite where the rows and the columns are different nodes, and an operand says which.
store::Nodes NodesOfProduct(const Factor& a, const Factor& b) {
  const IdTable rows = a.RowIds(), columns = b.ColumnIds();
  if (rows.size() == columns.size()) {
    if (!HasNames(rows)) return store::Nodes(columns);
    if (!HasNames(columns) || !FirstDifference(rows, columns)) return store::Nodes(rows);
  }
  const bool bipartite = HasNames(rows) || HasNames(columns) || a.graph->nodes.bipartite() ||
                         b.graph->nodes.bipartite();
  return bipartite ? store::Nodes(rows, columns) : store::Nodes(rows);
}

bool RepeatsEntries(const Csr& matrix) {
  bool repeats = false;
#pragma omp parallel for if (matrix.entries() > 1 << 18) reduction(|| : repeats)
  for (int32_t row = 0; row < matrix.rows; ++row) {
    repeats = repeats || std::ranges::adjacent_find(matrix.Row(row)) != matrix.Row(row).end();
  }
  return repeats;
}

// In a matrix times its transpose, an entry and its mirror image add the same terms in the same
// order, unless entries repeat. Ones add up exactly in any order.
bool IsSurelySymmetric(const Factor& a, const Factor& b, const SpgemmRequest& request) {
  const backend::Graph& matrix = *a.graph->matrix;
  return a.graph == b.graph && (a.transposed != b.transposed || a.graph->symmetric) &&
         request.selection.top_k == 0 && (matrix.binary() || !RepeatsEntries(*matrix.HostMatrix()));
}

// Rows that share columns in A share them in A·B. A search in a much larger product would take most
// of the time to prepare it, and find an order that is little better.
store::RowOrders InheritedOrders(const Factor& a, const store::CheckedGraph& product) {
  const std::span<const int32_t> order = a.graph->matrix->base()->row_order();
  const bool inherits = !order.empty() && (!a.transposed || a.graph->symmetric) &&
                        !product.nodes.bipartite() &&
                        product.matrix->entries() > 2 * a.graph->matrix->entries();
  if (!inherits) return {};
  return {.matrix = {order.begin(), order.end()}, .entries = product.matrix->entries()};
}

absl::StatusOr<store::GraphHandle> MakeProduct(Engine& engine, Call& call, const Factor& a,
                                               const Factor& b, const SpgemmRequest& request) {
  TG_RETURN_IF_ERROR(CheckSameInnerNodes(a, b));
  backend::Device& device = a.graph->device();
  if (int64_t{a.RowIds().size()} + b.ColumnIds().size() > kMaxExtent) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the product has over ", kMaxExtent, " rows and columns together"));
  }
  // Many products are only saved or multiplied again, which takes no prepared matrix.
  store::CheckedGraph product{.nodes = NodesOfProduct(a, b), .prepare_on_first_use = true};
  {
    TG_ASSIGN_OR_RETURN(const auto left, a.Matrix(engine, call));
    TG_ASSIGN_OR_RETURN(const auto right, b.Matrix(engine, call));
    TG_ASSIGN_OR_RETURN(Csr matrix, Multiply(engine, call, device, *left, *right, request.selection,
                                             product.nodes.bipartite()));
    product.matrix = std::make_shared<const Csr>(std::move(matrix));
  }
  product.symmetric = IsSurelySymmetric(a, b, request) || kernels::IsSymmetric(*product.matrix);
  // A row of A·Aᵀ lists its node's neighbours, even where top-k has broken the symmetry.
  const bool gram = a.graph == b.graph && a.transposed != b.transposed;
  product.oriented = product.symmetric || product.nodes.bipartite() || gram ||
                     (a.graph->oriented && b.graph->oriented);
  TG_RETURN_IF_ERROR(call.CheckWanted());
  product.orders = InheritedOrders(a, product);
  return engine.store().AddGraph(request.name, product, device);
}

}  // namespace

absl::Status Spgemm(Engine& engine, const CallPtr& call, SpgemmRequest request,
                    Reply<SpgemmResult> reply) {
  call->trace.operation = "spgemm";
  TG_RETURN_IF_ERROR(base::CheckName("graph", request.name, engine.limits()));
  if (request.selection.top_k < 0) {
    return Invalid("top-k must be positive, not ", request.selection.top_k);
  }
  Factor a{.transposed = request.transpose_a}, b{.transposed = request.transpose_b};
  TG_ASSIGN_OR_RETURN(a.graph, FindGraph(engine, *call, request.a));
  TG_ASSIGN_OR_RETURN(b.graph,
                      request.b == request.a ? a.graph : FindGraph(engine, *call, request.b));
  if (a.ColumnIds().size() != b.RowIds().size()) {
    return Invalid("cannot multiply ", a.Describe(), " by ", b.Describe(), ": the first has ",
                   a.ColumnIds().size(), " columns, but the second has ", b.RowIds().size(),
                   " rows");
  }
  return engine.load_lane().Submit(
      call,
      [&engine, call, a, b, request = std::move(request),
       reply = std::move(reply)]() mutable -> absl::Status {
        TG_ASSIGN_OR_RETURN(store::GraphHandle graph, MakeProduct(engine, *call, a, b, request));
        call->trace.graph_version = graph->version;
        return reply({std::move(graph), a.graph->version, b.graph->version});
      });
}

}  // namespace tilegraph::engine
