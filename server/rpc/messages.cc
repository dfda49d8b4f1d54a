#include "server/rpc/messages.h"

#include <algorithm>
#include <array>

#include "common/status.h"
#include "server/engine/operands.h"

namespace tilegraph::rpc {
namespace {

constexpr std::array<std::pair<v1::DataType, at::ScalarType>, 9> kTypes = {{
    {v1::DATA_TYPE_FLOAT16, at::kHalf},
    {v1::DATA_TYPE_BFLOAT16, at::kBFloat16},
    {v1::DATA_TYPE_FLOAT32, at::kFloat},
    {v1::DATA_TYPE_FLOAT64, at::kDouble},
    {v1::DATA_TYPE_COMPLEX64, at::kComplexFloat},
    {v1::DATA_TYPE_COMPLEX128, at::kComplexDouble},
    {v1::DATA_TYPE_INT32, at::kInt},
    {v1::DATA_TYPE_INT64, at::kLong},
    {v1::DATA_TYPE_UINT8, at::kByte},
}};

v1::IdKind IdKindMessage(store::IdKind kind) {
  if (kind == store::IdKind::kRowNumbers) return v1::ID_KIND_ROW_NUMBERS;
  return kind == store::IdKind::kText ? v1::ID_KIND_TEXT : v1::ID_KIND_INTEGERS;
}

absl::StatusOr<engine::Route> ReadRoute(v1::Route route) {
  using enum engine::Route;
  return ReadEnum<engine::Route>("route", route,
                                 {{v1::ROUTE_AUTO, kCheaper},
                                  {v1::ROUTE_WHOLE_GRAPH, kWholeGraph},
                                  {v1::ROUTE_NEIGHBORHOOD, kNeighborhood}});
}

}  // namespace

v1::DataType TypeMessage(at::ScalarType type) {
  const auto* found = std::ranges::find(kTypes, type, [](const auto& pair) { return pair.second; });
  return found == kTypes.end() ? v1::DATA_TYPE_UNSPECIFIED : found->first;
}

absl::StatusOr<engine::Layout> ReadLayout(v1::DataType type, std::span<const int64_t> shape,
                                          int64_t text_bytes) {
  if (type == v1::DATA_TYPE_TEXT) {
    if (shape.size() != 1) return Invalid("text has 1 dimension, not ", shape.size());
    return engine::Layout{at::kByte, {text_bytes}, shape[0]};
  }
  const auto* found = std::ranges::find(kTypes, type, [](const auto& pair) { return pair.first; });
  if (found == kTypes.end()) return Invalid("a tensor needs a type, and ", type, " is none");
  return engine::Layout{found->second, {shape.begin(), shape.end()}};
}

void WriteLayout(const engine::Dense& dense, v1::Tensor& tensor) {
  if (dense.texts) {
    tensor.set_type(v1::DATA_TYPE_TEXT);
    tensor.add_shape(*dense.texts);
  } else {
    tensor.set_type(TypeMessage(dense.tensor.scalar_type()));
    tensor.mutable_shape()->Assign(dense.tensor.sizes().begin(), dense.tensor.sizes().end());
  }
}

bool IsLong(const v1::Tensor& tensor) {
  return tensor.has_name() || tensor.data().size() > 1 << 14;
}

bool IsLong(const v1::Nodes& nodes) { return IsLong(nodes.ids()) || IsLong(nodes.item_ids()); }

bool IsLong(const v1::Edges& edges) {
  return IsLong(edges.sources()) || IsLong(edges.targets()) || IsLong(edges.weights());
}

bool IsLong(const v1::Forward& forward) {
  return IsLong(forward.extra_nodes().nodes()) || IsLong(forward.extra_nodes().features()) ||
         IsLong(forward.extra_edges());
}

absl::StatusOr<at::Tensor> ReadNumbers(Exchange& exchange, std::string_view what,
                                       const v1::Tensor& tensor) {
  TG_ASSIGN_OR_RETURN(const engine::Dense dense, exchange.Read(what, tensor));
  if (dense.texts) return Invalid(what, " must be numbers, not text");
  const engine::CallPtr call = exchange.call();
  TG_ASSIGN_OR_RETURN(const engine::Dense host, engine::OnHost(exchange.engine(), *call, dense));
  call->Keep(host.reservation);
  return host.tensor;
}

absl::StatusOr<store::Ids> ReadIds(Exchange& exchange, std::string_view what,
                                   const v1::Tensor& tensor, const base::Limit& limit) {
  engine::Engine& engine = exchange.engine();
  const bool is_long = IsLong(tensor);
  TG_ASSIGN_OR_RETURN(engine::Dense dense, exchange.Read(what, tensor));
  TG_RETURN_IF_ERROR(limit.Check(dense.elements()));
  if (is_long) {
    const int64_t id_bytes = dense.texts ? sizeof(std::string) : sizeof(int64_t);
    TG_RETURN_IF_ERROR(exchange.call()->Reserve(
        engine.host_memory(), dense.bytes() + dense.elements() * id_bytes, "the list of nodes"));
    TG_ASSIGN_OR_RETURN(dense, engine::OnHost(engine, *exchange.call(), dense));
  }
  absl::StatusOr<store::Ids> ids = engine::IdsFrom(dense, engine.limits());
  TG_RETURN_IF_ERROR(Within(what, ids.status()));
  return ids;
}

absl::StatusOr<engine::NodeList> ReadNodes(Exchange& exchange, const v1::Nodes& nodes,
                                           const base::Limit& limit) {
  engine::NodeList list;
  TG_ASSIGN_OR_RETURN(list.ids, ReadIds(exchange, "ids", nodes.ids(), limit));
  if (nodes.has_item_ids()) {
    TG_ASSIGN_OR_RETURN(list.item_ids, ReadIds(exchange, "item_ids", nodes.item_ids(), limit));
  }
  return list;
}

absl::StatusOr<store::Edges> ReadEnds(Exchange& exchange, const v1::Edges& edges,
                                      const base::Limit& limit) {
  store::Edges read;
  TG_ASSIGN_OR_RETURN(read.sources, ReadIds(exchange, "sources", edges.sources(), limit));
  TG_ASSIGN_OR_RETURN(read.targets, ReadIds(exchange, "targets", edges.targets(), limit));
  return read;
}

absl::StatusOr<store::Edges> ReadEdges(Exchange& exchange, const v1::Edges& edges,
                                       const base::Limit& limit) {
  TG_ASSIGN_OR_RETURN(store::Edges read, ReadEnds(exchange, edges, limit));
  TG_ASSIGN_OR_RETURN(read.weights, ReadNumbers(exchange, "weights", edges.weights()));
  return read;
}

absl::StatusOr<store::NodeFeatures> ReadNodeFeatures(Exchange& exchange,
                                                     const v1::NodeFeatures& nodes) {
  TG_ASSIGN_OR_RETURN(engine::NodeList list,
                      ReadNodes(exchange, nodes.nodes(), exchange.engine().limits().update_items));
  TG_ASSIGN_OR_RETURN(at::Tensor features, ReadNumbers(exchange, "features", nodes.features()));
  return store::NodeFeatures{std::move(list.ids), std::move(list.item_ids), std::move(features)};
}

absl::StatusOr<kernels::DType> ReadPrecision(v1::DataType precision) {
  switch (precision) {
    case v1::DATA_TYPE_UNSPECIFIED:
    case v1::DATA_TYPE_FLOAT32:
      return kernels::DType::kFloat32;
    case v1::DATA_TYPE_FLOAT16:
      return kernels::DType::kFloat16;
    case v1::DATA_TYPE_BFLOAT16:
      return kernels::DType::kBFloat16;
    default:
      return Invalid("a model runs in float32, float16 or bfloat16, not ",
                     v1::DataType_Name(precision));
  }
}

absl::StatusOr<engine::ForwardRequest> ReadForward(Exchange& exchange, const v1::Forward& forward) {
  engine::ForwardRequest request{
      .model = forward.model(), .graph = forward.graph(), .bypass_cache = forward.bypass_cache()};
  TG_ASSIGN_OR_RETURN(request.precision, ReadPrecision(forward.precision()));
  TG_ASSIGN_OR_RETURN(request.route, ReadRoute(forward.route()));
  if (forward.has_features()) {
    TG_ASSIGN_OR_RETURN(request.features, exchange.Read("features", forward.features()));
  }
  if (forward.has_extra_nodes() || forward.has_extra_edges()) {
    store::Update& extra = request.what_if.emplace();
    TG_ASSIGN_OR_RETURN(extra.add_nodes, ReadNodeFeatures(exchange, forward.extra_nodes()));
    TG_ASSIGN_OR_RETURN(extra.add_edges, ReadEdges(exchange, forward.extra_edges(),
                                                   exchange.engine().limits().update_items));
  }
  return request;
}

absl::Status WriteIds(Exchange& exchange, const store::Nodes& nodes, store::Side side,
                      v1::Nodes& message) {
  return exchange.Write(engine::DenseOf(nodes.table(side).All()), side == store::Side::kItems
                                                                      ? *message.mutable_item_ids()
                                                                      : *message.mutable_ids());
}

v1::GraphInfo GraphMessage(const store::GraphVersion& graph) {
  const backend::Graph& matrix = *graph.matrix;
  const kernels::MatrixStats stats = matrix.base()->stats();
  v1::GraphInfo info;
  info.set_name(graph.name);
  info.set_version(graph.version);
  info.set_rows(matrix.rows());
  info.set_cols(matrix.cols());
  info.set_entries(matrix.entries());
  if (const auto type = matrix.value_type())
    info.set_value_type(TypeMessage(backend::TorchType(*type)));
  info.set_symmetric(graph.symmetric);
  info.set_oriented(graph.oriented);
  info.set_bipartite(graph.nodes.bipartite());
  info.set_id_kind(IdKindMessage(graph.nodes.table().kind()));
  info.set_item_id_kind(IdKindMessage(graph.nodes.table(store::Side::kItems).kind()));
  info.set_feature_width(graph.graph->feature_width());
  if (info.feature_width() > 0) info.set_feature_type(TypeMessage(graph.graph->feature_type()));
  info.set_device(graph.device().name());
  info.set_resident_bytes(graph.device_bytes());
  info.set_host_bytes(graph.host_bytes());
  info.set_pending_edges(matrix.pending().edges);
  info.set_tiled_entries(stats.tiled_entries);
  info.set_tile_density(stats.tile_density);
  info.set_reordered(stats.reordered);
  return info;
}

}  // namespace tilegraph::rpc
