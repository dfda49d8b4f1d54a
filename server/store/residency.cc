#include "server/store/residency.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "server/backend/room.h"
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

// Sets the version's two graphs from a matrix and from features that are on the device.
absl::Status SetGraphs(GraphVersion& version, backend::Device& device,
                       const std::shared_ptr<const Csr>& csr, const backend::EdgeOrder& edge_order,
                       const at::Tensor& features, const RowOrders& orders) {
  // An order that was found for a much smaller graph says little about this one.
  const bool ordered = orders.entries > 0 && csr->entries() < 2 * orders.entries;
  version.ordered_entries = ordered ? orders.entries : csr->entries();
  const auto create = [&](std::shared_ptr<const Csr> host, const std::vector<int32_t>& order) {
    return SparseMatrix::Create(device, std::move(host),
                                {.row_order = ordered ? std::optional(order) : std::nullopt},
                                "the graph");
  };
  const bool bipartite = version.nodes.bipartite();
  TG_ASSIGN_OR_RETURN(auto matrix, create(csr, orders.matrix));
  version.matrix =
      Graph::Create(std::move(matrix), bipartite ? at::Tensor() : features, edge_order);
  version.graph = version.matrix;
  if (!bipartite) return absl::OkStatus();
  TG_ASSIGN_OR_RETURN(Csr linked, Link(*csr, version.nodes));
  TG_ASSIGN_OR_RETURN(auto square,
                      create(std::make_shared<const Csr>(std::move(linked)), orders.linked));
  version.graph = Graph::Create(std::move(square), features);
  return absl::OkStatus();
}

absl::Status Prepare(const GraphVersion& version) {
  TG_RETURN_IF_ERROR(version.matrix->Prepare());
  return version.graph->Prepare();
}

// As RowOrders::entries. Read it before the orders, as a product may be settling them.
int64_t OrderedEntries(const GraphVersion& graph) {
  const bool ordered = graph.matrix->base()->ordered() && graph.graph->base()->ordered();
  return ordered ? graph.ordered_entries : 0;
}

std::span<const int32_t> RowOrderOf(const Graph& graph) { return graph.base()->row_order(); }

}  // namespace

absl::StatusOr<std::shared_ptr<GraphVersion>> Place(const CheckedGraph& graph,
                                                    backend::Device& device) {
  auto version = std::make_shared<GraphVersion>(GraphVersion{.serial = NextSerial(),
                                                             .nodes = graph.nodes,
                                                             .symmetric = graph.symmetric,
                                                             .oriented = graph.oriented});
  at::Tensor features = graph.features;
  if (features.defined()) features = backend::KeepOn(device, features, "the graph's features");
  TG_RETURN_IF_ERROR(
      SetGraphs(*version, device, graph.matrix, graph.edge_order, features, graph.orders));
  if (!graph.prepare_on_first_use) TG_RETURN_IF_ERROR(Prepare(*version));
  return version;
}

absl::StatusOr<std::shared_ptr<GraphVersion>> Fold(const GraphVersion& graph) {
  auto folded = std::make_shared<GraphVersion>(graph);
  folded->nodes = graph.nodes.Compacted();
  const backend::Pending pending = graph.graph->pending();
  const at::Tensor features = graph.graph->AllFeatures();
  if (pending.edges == 0 && pending.nodes == 0) {
    folded->graph = Graph::Create(graph.graph->base(), features, graph.graph->UsersEdgeOrder());
    if (!graph.nodes.bipartite()) folded->matrix = folded->graph;
  } else {
    const int64_t entries = OrderedEntries(graph);
    const std::span<const int32_t> matrix = RowOrderOf(*graph.matrix);
    const std::span<const int32_t> linked = RowOrderOf(*graph.graph);
    TG_RETURN_IF_ERROR(SetGraphs(
        *folded, graph.device(), graph.matrix->HostMatrix(), graph.matrix->UsersEdgeOrder(),
        features, {{matrix.begin(), matrix.end()}, {linked.begin(), linked.end()}, entries}));
  }
  TG_RETURN_IF_ERROR(Prepare(*folded));
  return folded;
}

snapshot::Graph ToSnapshot(const GraphVersion& graph) {
  const Csr& matrix = graph.matrix->base()->host();
  const int64_t ordered_entries = OrderedEntries(graph);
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
                         .ordered_entries = ordered_entries};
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
