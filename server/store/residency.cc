#include "server/store/residency.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "common/status.h"
#include "server/store/host_data.h"

namespace tilegraph::store {
namespace {

using backend::Graph;
using backend::SparseMatrix;
using kernels::Csr;

// Users and items as the nodes of one graph, linked both ways.
absl::StatusOr<Csr> Link(const Csr& matrix, const Nodes& nodes) {
  const int32_t entries = matrix.entries();
  const std::vector<int32_t> item_rows = nodes.AllRows(Side::kItems);
  std::vector<int32_t> rows(2 * entries), cols(2 * entries), positions(2 * entries);
  for (int32_t user = 0; user < matrix.rows; ++user) {
    for (int32_t i = matrix.offsets[user]; i < matrix.offsets[user + 1]; ++i) {
      rows[i] = cols[entries + i] = nodes.RowOf(user, Side::kNodes);
      cols[i] = rows[entries + i] = item_rows[matrix.columns[i]];
      positions[i] = positions[entries + i] = i;
    }
  }
  return kernels::CsrFromCoordinates<int32_t>(nodes.size(), nodes.size(), rows, cols,
                                              kernels::Take(matrix.values, positions));
}

absl::StatusOr<std::shared_ptr<const base::Reservation>> ReserveFeatures(backend::Device& device,
                                                                         int64_t bytes) {
  TG_ASSIGN_OR_RETURN(base::Reservation memory,
                      device.memory().Reserve(bytes, "the graph's features"));
  return std::make_shared<const base::Reservation>(std::move(memory));
}

// Sets the version's two graphs from a matrix and from features that are on the device.
absl::Status Prepare(GraphVersion& version, backend::Device& device,
                     const std::shared_ptr<const Csr>& csr, const backend::EdgeOrder& edge_order,
                     const at::Tensor& features, const RowOrders& orders) {
  std::shared_ptr<const Csr> linked;
  if (version.nodes.bipartite()) {
    TG_ASSIGN_OR_RETURN(Csr both_ways, Link(*csr, version.nodes));
    linked = std::make_shared<const Csr>(std::move(both_ways));
  }
  const int64_t peak = kernels::PrepareBytes(*csr) + (linked ? kernels::PrepareBytes(*linked) : 0);
  TG_ASSIGN_OR_RETURN(base::Reservation memory, device.memory().Reserve(peak, "the graph"));

  // An order that was found for a much smaller graph says little about this one.
  const bool ordered = orders.entries > 0 && csr->entries() < 2 * orders.entries;
  version.ordered_entries = ordered ? orders.entries : csr->entries();
  int64_t bytes = 0;
  const auto prepare = [&](const std::shared_ptr<const Csr>& host, const auto& order) {
    kernels::PrepareOptions options;
    if (ordered) options.row_order = order;
    auto matrix = SparseMatrix::Prepare(device, host, options);
    if (matrix.ok()) bytes += (*matrix)->prepared().stats().device_bytes;
    return matrix;
  };
  TG_ASSIGN_OR_RETURN(auto matrix, prepare(csr, orders.matrix));
  version.matrix = Graph::Create(std::move(matrix), linked ? at::Tensor() : features, edge_order);
  version.graph = version.matrix;
  if (linked) {
    TG_ASSIGN_OR_RETURN(auto square, prepare(linked, orders.linked));
    version.graph = Graph::Create(std::move(square), features);
  }
  memory.ShrinkTo(bytes);
  version.matrix_memory = std::make_shared<const base::Reservation>(std::move(memory));
  return absl::OkStatus();
}

std::span<const int32_t> RowOrderOf(const Graph& graph) {
  return graph.base()->prepared().row_order();
}

}  // namespace

uint64_t NextSerial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

int64_t GraphVersion::host_bytes() const {
  constexpr int64_t kPendingEdgeBytes = 200;  // mostly the records of the rows that they are in
  const auto bytes = [](const Graph& part) {
    return part.base()->host().bytes() + part.pending().edges * kPendingEdgeBytes;
  };
  return bytes(*matrix) + (graph != matrix ? bytes(*graph) : 0) +
         graph->pending().feature_rows * graph->feature_width() *
             c10::elementSize(graph->feature_type()) +
         nodes.table().bytes() + nodes.table(Side::kItems).bytes();
}

absl::StatusOr<std::shared_ptr<const Graph>> GraphVersion::ForModels() const {
  const auto refuse = [&](const auto&... why) {
    return absl::FailedPreconditionError(
        absl::StrCat("a model cannot run on the graph ", base::Quoted(name), ": ", why...));
  };
  if (graph->rows() != graph->cols()) {
    return refuse("its matrix is ", graph->rows(), " x ", graph->cols(),
                  ", not square; if it links users to items, load it with --bipartite");
  }
  if (!graph->binary() && kernels::IsComplex(*graph->value_type())) {
    return refuse("its weights are complex");
  }
  if (!oriented) {
    return refuse(
        "its matrix is not symmetric, and may be meant either way round; load it with --rows "
        "sources (as PyG's to_scipy_sparse_matrix writes it) or --rows targets");
  }
  return graph;
}

absl::StatusOr<std::shared_ptr<GraphVersion>> Place(const CheckedGraph& graph,
                                                    backend::Device& device) {
  auto version = std::make_shared<GraphVersion>(GraphVersion{.serial = NextSerial(),
                                                             .nodes = graph.nodes,
                                                             .symmetric = graph.symmetric,
                                                             .oriented = graph.oriented});
  const bool featured = graph.features.defined();
  TG_ASSIGN_OR_RETURN(version->feature_memory,
                      ReserveFeatures(device, featured ? graph.features.nbytes() : 0));
  TG_RETURN_IF_ERROR(Prepare(*version, device, graph.matrix, graph.edge_order,
                             featured ? device.ToDevice(graph.features) : at::Tensor(),
                             graph.orders));
  return version;
}

absl::StatusOr<std::shared_ptr<GraphVersion>> Fold(const GraphVersion& graph) {
  auto folded = std::make_shared<GraphVersion>(graph);
  const backend::Pending pending = graph.graph->pending();
  if (pending.feature_rows > 0) {
    const int64_t row_bytes =
        graph.graph->feature_width() * c10::elementSize(graph.graph->feature_type());
    TG_ASSIGN_OR_RETURN(folded->feature_memory,
                        ReserveFeatures(graph.device(), graph.graph->rows() * row_bytes));
  }
  const at::Tensor features = graph.graph->AllFeatures();
  if (pending.edges == 0 && pending.nodes == 0) {
    folded->graph = Graph::Create(graph.graph->base(), features, graph.graph->UsersEdgeOrder());
    if (!graph.nodes.bipartite()) folded->matrix = folded->graph;
    return folded;
  }
  const std::span<const int32_t> matrix = RowOrderOf(*graph.matrix);
  const std::span<const int32_t> linked = RowOrderOf(*graph.graph);
  TG_RETURN_IF_ERROR(Prepare(
      *folded, graph.device(), graph.matrix->HostMatrix(), graph.matrix->UsersEdgeOrder(), features,
      {{matrix.begin(), matrix.end()}, {linked.begin(), linked.end()}, graph.ordered_entries}));
  return folded;
}

snapshot::Graph ToSnapshot(const GraphVersion& graph) {
  const Csr& matrix = graph.matrix->base()->host();
  const auto names = [&](Side side) {
    const IdTable& table = graph.nodes.table(side);
    return table.kind() == IdKind::kRowNumbers ? std::nullopt : std::optional(table.All());
  };
  snapshot::Graph stored{.rows = matrix.rows,
                         .cols = matrix.cols,
                         .row_offsets = Borrow(std::span(matrix.offsets)),
                         .columns = Borrow(std::span(matrix.columns)),
                         .values = Borrow(matrix.values),
                         .names = names(Side::kNodes),
                         .item_names = names(Side::kItems),
                         .oriented = graph.oriented,
                         .bipartite = graph.nodes.bipartite(),
                         .symmetric = graph.symmetric,
                         .row_order = Borrow(RowOrderOf(*graph.matrix)),
                         .ordered_entries = graph.ordered_entries};
  if (const at::Tensor features = graph.graph->AllFeatures(); features.defined()) {
    stored.features = ToArray(graph.device().ToHost(features));
  }
  if (const backend::EdgeOrder order = graph.matrix->UsersEdgeOrder()) {
    stored.edge_order = Borrow(std::span(*order));
  }
  if (stored.bipartite) {
    stored.linked_row_order = Borrow(RowOrderOf(*graph.graph));
    std::vector<int32_t> sides;
    for (const Side side : graph.nodes.AddedSides()) sides.push_back(side == Side::kItems);
    stored.added_sides = formats::Array::Of(std::move(sides));
  }
  return stored;
}

}  // namespace tilegraph::store
