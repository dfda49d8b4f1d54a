// The calls that manage what is resident. compute.cc has those that compute with it.

#include "client/client.h"

#include <filesystem>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "client/exchange.h"
#include "common/status.h"
#include "formats/arrays/file.h"

namespace tilegraph::client {
namespace {

using formats::Array;

template <typename Request>
Request Naming(const std::string& name) {
  Request request;
  request.set_name(name);
  return request;
}

std::string RandomId() {
  thread_local std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

Array FileArray(const formats::Bytes& bytes) {
  return {formats::DType::kUInt8, {std::ssize(bytes)}, bytes};
}

absl::Status TakeIfPresent(Exchange& exchange, const v1::Tensor& tensor,
                           std::optional<Array>* array) {
  if (tensor.storage_case() != v1::Tensor::STORAGE_NOT_SET) {
    TG_ASSIGN_OR_RETURN(*array, exchange.TakeArray(tensor));
  }
  return absl::OkStatus();
}

absl::Status TakeMatrix(Exchange& exchange, const v1::Matrix& from, formats::Matrix* to) {
  TG_ASSIGN_OR_RETURN(const Array offsets, exchange.TakeArray(from.row_offsets()));
  TG_ASSIGN_OR_RETURN(to->offsets, formats::ToVector<int32_t>(offsets));
  TG_ASSIGN_OR_RETURN(const Array columns, exchange.TakeArray(from.column_indices()));
  TG_ASSIGN_OR_RETURN(to->columns, formats::ToVector<int32_t>(columns));
  return TakeIfPresent(exchange, from.values(), &to->values);
}

}  // namespace

absl::StatusOr<Model> ReadModel(const std::string& folder) {
  const std::filesystem::path path = folder;
  const std::string context = folder + " is not a folder that tilegraph.export wrote";
  absl::StatusOr<formats::Bytes> description = formats::ReadFile(path / "model.json");
  TG_RETURN_IF_ERROR(Within(context, description.status()));
  TG_ASSIGN_OR_RETURN(formats::Bytes weights, formats::ReadFile(path / "weights.safetensors"));
  return Model{*std::move(description), std::move(weights)};
}

absl::StatusOr<Client> Client::Create(Options options) {
  TG_ASSIGN_OR_RETURN(std::shared_ptr<Replicas> replicas, Replicas::Create(std::move(options)));
  return Client(std::move(replicas));
}

absl::StatusOr<v1::ServerStatus> Client::GetStatus() const {
  return Exchange::Call<v1::ServerStatus>(*replicas_, v1::GetStatusRequest());
}

absl::StatusOr<Held> Client::Upload(const Array& array, const std::string& graph) const {
  return Exchange::Run(*replicas_,
                       [&](Exchange& exchange) { return exchange.Upload(array, graph); });
}

absl::StatusOr<Array> Client::Download(const Held& tensor) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) { return exchange.Download(tensor); });
}

absl::Status Client::Drop(const Held& tensor) const {
  v1::DropTensorsRequest request;
  request.add_names(tensor.name);
  return Exchange::Run(*replicas_, [&](Exchange& exchange) {
    TG_RETURN_IF_ERROR(exchange.Follow(tensor));
    return exchange.Send<v1::DropTensorsResponse>(request).status();
  });
}

absl::StatusOr<v1::GraphInfo> Client::LoadGraph(const std::string& name, formats::Graph graph,
                                                const std::string& device) const {
  const bool compressed = graph.matrix.compressed();
  const Array rows =
      Array::Of(std::move(compressed ? graph.matrix.offsets : graph.matrix.row_indices));
  const Array columns = Array::Of(std::move(graph.matrix.columns));
  const Nodes nodes = {std::move(graph.names), std::move(graph.item_names)};

  return Exchange::Run(*replicas_, [&](Exchange& exchange) {
    auto request = Naming<v1::LoadGraphRequest>(name);
    request.set_rows(graph.oriented ? v1::ROWS_TARGETS : v1::ROWS_UNSPECIFIED);
    request.set_bipartite(graph.bipartite);
    request.set_device(device);
    v1::Matrix& matrix = *request.mutable_matrix();
    matrix.set_rows(graph.matrix.rows);
    matrix.set_cols(graph.matrix.cols);
    exchange.Put(rows, compressed ? matrix.mutable_row_offsets() : matrix.mutable_row_indices());
    exchange.Put(columns, matrix.mutable_column_indices());
    if (graph.matrix.values) exchange.Put(*graph.matrix.values, matrix.mutable_values());
    if (nodes.given()) exchange.Put(nodes, request.mutable_nodes());
    if (graph.features) exchange.Put(*graph.features, request.mutable_features());
    return exchange.Send<v1::GraphInfo>(request);
  });
}

absl::StatusOr<v1::GraphInfo> Client::UpdateGraph(const std::string& name,
                                                  const Update& update) const {
  const std::string id = update.id.empty() ? RandomId() : update.id;
  return Exchange::Run(*replicas_, [&](Exchange& exchange) {
    auto request = Naming<v1::UpdateGraphRequest>(name);
    request.set_undirected(update.undirected);
    request.set_expected_version(update.expected_version);
    request.set_update_id(id);
    exchange.AllowRetry();
    if (update.add_nodes) exchange.Put(*update.add_nodes, request.mutable_add_nodes());
    if (update.remove_edges) exchange.Put(*update.remove_edges, request.mutable_remove_edges());
    if (update.add_edges) exchange.Put(*update.add_edges, request.mutable_add_edges());
    if (update.set_features) exchange.Put(*update.set_features, request.mutable_set_features());
    return exchange.Send<v1::GraphInfo>(request);
  });
}

absl::Status Client::DropGraph(const std::string& name) const {
  return Exchange::Call<v1::DropGraphResponse>(*replicas_, Naming<v1::DropGraphRequest>(name))
      .status();
}

absl::StatusOr<v1::ListGraphsResponse> Client::ListGraphs() const {
  return Exchange::Call<v1::ListGraphsResponse>(*replicas_, v1::ListGraphsRequest());
}

absl::StatusOr<GraphDescription> Client::DescribeGraph(const std::string& name,
                                                       int picture_size) const {
  auto request = Naming<v1::DescribeGraphRequest>(name);
  request.set_picture_size(picture_size);
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<GraphDescription> {
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::DescribeGraphResponse>(request));
    GraphDescription graph = {
        reply.graph(), reply.degrees(), {reply.kernels().begin(), reply.kernels().end()}};
    TG_RETURN_IF_ERROR(TakeIfPresent(exchange, reply.picture(), &graph.picture));
    TG_RETURN_IF_ERROR(
        TakeIfPresent(exchange, reply.reordered_picture(), &graph.reordered_picture));
    return graph;
  });
}

absl::StatusOr<ExportedGraph> Client::ExportGraph(const std::string& name, GraphParts parts) const {
  auto request = Naming<v1::ExportGraphRequest>(name);
  request.set_with_matrix(parts.matrix);
  request.set_with_nodes(parts.nodes);
  request.set_with_features(parts.features);
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<ExportedGraph> {
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::ExportGraphResponse>(request));
    const v1::GraphInfo& info = reply.graph();
    TG_ASSIGN_OR_RETURN(Nodes nodes, exchange.TakeNodes(reply.nodes()));
    formats::Graph graph = {
        .matrix = {static_cast<int32_t>(info.rows()), static_cast<int32_t>(info.cols())},
        .oriented = info.oriented(),
        .bipartite = info.bipartite(),
        .names = std::move(nodes.ids),
        .item_names = std::move(nodes.item_ids)};
    if (parts.matrix) {
      TG_RETURN_IF_ERROR(TakeMatrix(exchange, reply.matrix(), &graph.matrix));
    }
    TG_RETURN_IF_ERROR(TakeIfPresent(exchange, reply.features(), &graph.features));
    return ExportedGraph{info, std::move(graph)};
  });
}

absl::StatusOr<v1::ModelInfo> Client::LoadModel(const std::string& name, const Model& model) const {
  return Exchange::Run(*replicas_, [&](Exchange& exchange) {
    auto request = Naming<v1::LoadModelRequest>(name);
    request.set_graph(model.graph);
    exchange.Put(FileArray(model.description), request.mutable_files()->mutable_description());
    exchange.Put(FileArray(model.weights), request.mutable_files()->mutable_weights());
    return exchange.Send<v1::ModelInfo>(request);
  });
}

absl::Status Client::DropModel(const std::string& name) const {
  return Exchange::Call<v1::DropModelResponse>(*replicas_, Naming<v1::DropModelRequest>(name))
      .status();
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels() const {
  return Exchange::Call<v1::ListModelsResponse>(*replicas_, v1::ListModelsRequest());
}

absl::StatusOr<v1::ModelInfo> Client::DescribeModel(const std::string& name) const {
  return Exchange::Call<v1::ModelInfo>(*replicas_, Naming<v1::DescribeModelRequest>(name));
}

absl::StatusOr<Model> Client::ExportModel(const std::string& name) const {
  const auto request = Naming<v1::ExportModelRequest>(name);
  return Exchange::Run(*replicas_, [&](Exchange& exchange) -> absl::StatusOr<Model> {
    TG_ASSIGN_OR_RETURN(auto reply, exchange.Send<v1::ExportModelResponse>(request));
    const v1::ModelFiles& files = reply.files();
    TG_ASSIGN_OR_RETURN(const Array description, exchange.TakeArray(files.description()));
    TG_ASSIGN_OR_RETURN(const Array weights, exchange.TakeArray(files.weights()));
    return Model{description.data, weights.data, reply.model().graph()};
  });
}

}  // namespace tilegraph::client
