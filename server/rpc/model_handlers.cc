// Loading, describing and exporting models.

#include "common/status.h"
#include "server/rpc/handlers.h"
#include "server/rpc/messages.h"
#include "server/store/store.h"

namespace tilegraph::rpc {
namespace {

v1::ModelInfo ModelMessage(const store::ModelVersion& model) {
  const model::Summary& summary = model.model->summary();
  v1::ModelInfo info;
  info.set_name(model.name);
  info.set_version(model.version);
  info.set_graph(model.files.graph);
  info.set_input_width(summary.input_width);
  info.set_output_width(summary.output_width);
  info.set_parameters(summary.weight_bytes / int64_t{sizeof(float)});
  info.mutable_layers()->Assign(summary.layers.begin(), summary.layers.end());
  info.set_pools(summary.pooled);
  return info;
}

absl::StatusOr<formats::Bytes> ReadFile(Exchange& exchange, std::string_view what,
                                        const v1::Tensor& message) {
  TG_ASSIGN_OR_RETURN(at::Tensor tensor, ReadNumbers(exchange, what, message));
  if (!tensor.defined() || tensor.scalar_type() != at::kByte) {
    return Invalid("the model's ", what, " must be a file's bytes, as uint8, but it is ",
                   engine::Dense{tensor}.Describe());
  }
  const std::string_view bytes(static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes());
  return formats::Bytes(std::make_shared<at::Tensor>(std::move(tensor)), bytes);
}

absl::Status WriteFile(Exchange& exchange, const formats::Bytes& file, v1::Tensor& message) {
  return exchange.Write(engine::DenseSharing(std::make_shared<formats::Bytes>(file), file.data(),
                                             std::ssize(file), at::kByte),
                        message);
}

}  // namespace

absl::Status LoadModel(Exchange& exchange, const v1::LoadModelRequest& request,
                       v1::ModelInfo& info) {
  return exchange.ContinueOn(exchange.engine().load_lane(), [&]() -> absl::Status {
    const v1::ModelFiles& sent = request.files();
    snapshot::Model files{.graph = request.graph()};
    TG_ASSIGN_OR_RETURN(files.description, ReadFile(exchange, "description", sent.description()));
    TG_ASSIGN_OR_RETURN(files.weights, ReadFile(exchange, "weights", sent.weights()));
    TG_ASSIGN_OR_RETURN(const store::ModelHandle model,
                        exchange.engine().store().LoadModel(request.name(), std::move(files)));
    info = ModelMessage(*model);
    return absl::OkStatus();
  });
}

absl::Status DropModel(Exchange& exchange, const v1::DropModelRequest& request,
                       v1::DropModelResponse& /*response*/) {
  return exchange.ContinueOn(exchange.engine().update_lane(),
                             [&] { return exchange.engine().store().DropModel(request.name()); });
}

absl::Status ListModels(Exchange& exchange, const v1::ListModelsRequest& /*request*/,
                        v1::ListModelsResponse& response) {
  for (const store::ModelHandle& model : exchange.engine().store().ListModels()) {
    *response.add_models() = ModelMessage(*model);
  }
  return absl::OkStatus();
}

absl::Status DescribeModel(Exchange& exchange, const v1::DescribeModelRequest& request,
                           v1::ModelInfo& info) {
  TG_ASSIGN_OR_RETURN(const auto model,
                      engine::FindModel(exchange.engine(), *exchange.call(), request.name()));
  info = ModelMessage(*model);
  return absl::OkStatus();
}

absl::Status ExportModel(Exchange& exchange, const v1::ExportModelRequest& request,
                         v1::ExportModelResponse& response) {
  TG_ASSIGN_OR_RETURN(const auto model,
                      engine::FindModel(exchange.engine(), *exchange.call(), request.name()));
  *response.mutable_model() = ModelMessage(*model);
  v1::ModelFiles& files = *response.mutable_files();
  TG_RETURN_IF_ERROR(WriteFile(exchange, model->files.description, *files.mutable_description()));
  return WriteFile(exchange, model->files.weights, *files.mutable_weights());
}

}  // namespace tilegraph::rpc
