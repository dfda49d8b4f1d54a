#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_writer.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "inference/open_inference.grpc.pb.h"
#include "server/engine/held_tensors.h"
#include "server/engine/infer.h"
#include "server/engine/operands.h"
#include "server/rpc/serve.h"
#include "server/rpc/services.h"

namespace tilegraph::rpc {
namespace {

using base::Quoted;
using Input = inference::ModelInferRequest::InferInputTensor;

constexpr std::string_view kPlatform = "tilegraph";
constexpr std::string_view kInput = "nodes";
constexpr std::string_view kOutput = "output";
constexpr int64_t kLargestOutput = 256 * base::kMiB;  // this protocol has no chunks
constexpr int64_t kMostNodesOnNetworkThread = 4096;

// What the protocol calls a model.
struct Servable {
  store::ModelHandle model;
  store::GraphHandle graph;

  int64_t width() const { return model->model->summary().output_width; }
  bool has_text_ids() const { return graph->nodes.table().kind() == store::IdKind::kText; }
};

absl::Status CheckVersion(std::string_view name, std::string_view wanted, int64_t served) {
  if (wanted.empty() || wanted == absl::StrCat(served)) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat("the model ", Quoted(name), " is at version ", served,
                                          ", not ", Quoted(wanted)));
}

absl::StatusOr<Servable> Find(Exchange& exchange, std::string_view name, std::string_view version) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(name, absl::MaxSplits(':', 1));
  engine::Call& call = *exchange.call();
  Servable found;
  TG_ASSIGN_OR_RETURN(found.model, engine::FindModel(exchange.engine(), call, parts.first));
  TG_RETURN_IF_ERROR(CheckVersion(name, version, found.model->version));
  std::string_view graph = parts.second;
  if (graph.empty()) graph = found.model->files.graph;
  if (graph.empty()) {
    return Invalid("the model ", Quoted(parts.first), " is bound to no graph: call it as ",
                   parts.first, ":GRAPH, or load it with --graph");
  }
  TG_ASSIGN_OR_RETURN(found.graph, engine::FindGraph(exchange.engine(), call, graph));
  return found;
}

// Passing over a parameter of a tensor (classification, shared memory) would change its meaning.
template <typename Tensor>
absl::Status CheckTensor(const Tensor& tensor, std::string_view expected_name) {
  if (tensor.name() != expected_name) {
    return Invalid("expected the tensor ", Quoted(expected_name), ", not ", Quoted(tensor.name()));
  }
  if (tensor.parameters().empty()) return absl::OkStatus();
  return Invalid("the parameter ", Quoted(tensor.parameters().begin()->first), " of ",
                 Quoted(expected_name), " is not supported");
}

// Checks what the request declares, and returns the number of nodes that it asks for.
absl::StatusOr<int64_t> CheckRequest(const inference::ModelInferRequest& request) {
  if (request.inputs_size() != 1 || request.raw_input_contents_size() > 1) {
    return Invalid("a model has the one input ", Quoted(kInput), ", but ",
                   std::max(request.inputs_size(), request.raw_input_contents_size()),
                   " were sent");
  }
  for (const auto& output : request.outputs()) TG_RETURN_IF_ERROR(CheckTensor(output, kOutput));
  const Input& input = request.inputs(0);
  TG_RETURN_IF_ERROR(CheckTensor(input, kInput));
  if (input.datatype() != "INT64" && input.datatype() != "INT32" && input.datatype() != "BYTES") {
    return Invalid("node ids are INT64, INT32 or BYTES, not ", Quoted(input.datatype()));
  }
  if (input.has_contents() && request.raw_input_contents_size() > 0) {
    return Invalid("the node ids came both raw and typed");
  }
  const auto& shape = input.shape();
  if (shape.size() > 2) return Invalid("node ids are [n] or [n, 1], not of rank ", shape.size());
  if (shape.empty() || shape[0] < 0 || (shape.size() == 2 && shape[1] != 1)) {
    return Invalid("node ids are [n] or [n, 1], not [", absl::StrJoin(shape, ", "), "]");
  }
  return shape[0];
}

absl::StatusOr<store::Ids> ReadRawIds(const Input& input, std::string_view bytes,
                                      const base::Limits& limits) {
  const int64_t count = input.shape(0);
  const engine::Layout layout =
      input.datatype() == "BYTES"
          ? engine::Layout{at::kByte, {std::ssize(bytes)}, count}
          : engine::Layout{input.datatype() == "INT64" ? at::kLong : at::kInt, {count}};
  TG_ASSIGN_OR_RETURN(
      const auto dense,
      engine::DenseFromBytes(layout, absl::MakeCordFromExternal(bytes, [] {}), limits));
  return engine::IdsFrom(dense, limits);
}

absl::StatusOr<store::Ids> ReadTypedIds(const Input& input) {
  const inference::InferTensorContents& contents = input.contents();
  store::Ids ids;
  if (input.datatype() == "BYTES") {
    ids = std::vector(contents.bytes_contents().begin(), contents.bytes_contents().end());
  } else if (input.datatype() == "INT64") {
    ids = std::vector(contents.int64_contents().begin(), contents.int64_contents().end());
  } else {
    ids = std::vector<int64_t>(contents.int_contents().begin(), contents.int_contents().end());
  }
  if (store::SizeOf(ids) == input.shape(0)) return ids;
  return Invalid("the shape says ", input.shape(0), " node ids, but ", store::SizeOf(ids),
                 " of type ", input.datatype(), " were sent");
}

// Serializes `response` with one more raw output, whose bytes it shares. Protobuf would copy them
// twice, since a repeated field cannot hold cords.
void Serialize(const inference::ModelInferResponse& response, const absl::Cord& raw_output,
               grpc::ByteBuffer& reply) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  constexpr uint32_t kTag =
      inference::ModelInferResponse::kRawOutputContentsFieldNumber << 3 | kLengthDelimited;
  const size_t head_bytes = response.ByteSizeLong() + CodedOutputStream::VarintSize32(kTag) +
                            CodedOutputStream::VarintSize32(raw_output.size());
  grpc::ProtoBufferWriter writer(&reply, head_bytes, head_bytes + raw_output.size());
  {
    CodedOutputStream head(&writer);
    response.SerializeWithCachedSizes(&head);
    head.WriteTag(kTag);
    head.WriteVarint32(raw_output.size());
  }
  writer.WriteCord(raw_output);
}

absl::Status WriteOutput(Exchange& exchange, const engine::Dense& rows,
                         const inference::ModelInferRequest& request, grpc::ByteBuffer& reply) {
  engine::Call& call = *exchange.call();
  // The model may have been replaced since Find.
  TG_RETURN_IF_ERROR(
      CheckVersion(request.model_name(), request.model_version(), call.trace.model_version));
  inference::ModelInferResponse response;
  response.set_id(request.id());
  response.set_model_name(request.model_name());
  response.set_model_version(absl::StrCat(call.trace.model_version));
  (*response.mutable_parameters())["graph_version"].set_int64_param(call.trace.graph_version);
  auto& output = *response.add_outputs();
  output.set_name(kOutput);
  output.set_datatype("FP32");
  output.mutable_shape()->Assign(rows.tensor.sizes().begin(), rows.tensor.sizes().end());
  TG_ASSIGN_OR_RETURN(const absl::Cord bytes, engine::ReadRange(rows, 0, rows.bytes()));
  Serialize(response, bytes, reply);
  return absl::OkStatus();
}

absl::Status ModelInfer(Exchange& exchange, const grpc::ByteBuffer& sent, grpc::ByteBuffer& reply) {
  engine::Engine& engine = exchange.engine();
  inference::ModelInferRequest request;
  grpc::ByteBuffer message = sent;  // shares its bytes
  if (!grpc::SerializationTraits<decltype(request)>::Deserialize(&message, &request).ok()) {
    return Invalid("the message is no ModelInferRequest");
  }
  TG_ASSIGN_OR_RETURN(const int64_t count, CheckRequest(request));
  TG_ASSIGN_OR_RETURN(const Servable servable,
                      Find(exchange, request.model_name(), request.model_version()));
  const int64_t row_bytes = servable.width() * int64_t{sizeof(float)};
  if (count > kLargestOutput / row_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "one reply holds the rows of at most ", kLargestOutput / row_bytes, " nodes, not ", count));
  }
  if (count * row_bytes > engine::kSmallResultBytes) {
    TG_RETURN_IF_ERROR(
        exchange.call()->Reserve(engine.host_memory(), count * row_bytes, "the reply"));
  }
  engine::ForwardRequest forward{.model = servable.model->name, .graph = servable.graph->name};
  const auto bypass = request.parameters().find("bypass_cache");
  forward.bypass_cache = bypass != request.parameters().end() && bypass->second.bool_param();

  auto infer = [&, request = std::move(request),
                forward = std::move(forward)]() mutable -> absl::Status {
    const Input& input = request.inputs(0);
    engine::NodeList nodes;
    TG_ASSIGN_OR_RETURN(nodes.ids,
                        request.raw_input_contents().empty()
                            ? ReadTypedIds(input)
                            : ReadRawIds(input, request.raw_input_contents(0), engine.limits()));
    return engine::Infer(engine, exchange.call(), std::move(forward), std::move(nodes),
                         [&, request = std::move(request)](const engine::InferResult& result) {
                           return WriteOutput(exchange, result.output, request, reply);
                         });
  };
  return exchange.Continue(count > kMostNodesOnNetworkThread, std::move(infer));
}

absl::Status ServerLive(Exchange&, const inference::ServerLiveRequest&,
                        inference::ServerLiveResponse& response) {
  response.set_live(true);
  return absl::OkStatus();
}

absl::Status ServerReady(Exchange& exchange, const inference::ServerReadyRequest&,
                         inference::ServerReadyResponse& response) {
  response.set_ready(exchange.engine().ready());
  return absl::OkStatus();
}

absl::Status ServerMetadata(Exchange&, const inference::ServerMetadataRequest&,
                            inference::ServerMetadataResponse& response) {
  response.set_name(kPlatform);
  response.set_version(TILEGRAPH_VERSION);
  return absl::OkStatus();
}

absl::Status ModelReady(Exchange& exchange, const inference::ModelReadyRequest& request,
                        inference::ModelReadyResponse& response) {
  const absl::StatusOr<Servable> found = Find(exchange, request.name(), request.version());
  if (!found.ok()) return absl::OkStatus();
  const auto forward =
      engine::Forward::Resolve(exchange.engine(), *exchange.call(),
                               {.model = found->model->name, .graph = found->graph->name});
  response.set_ready(forward.ok() && forward->CheckHasNodeRows().ok());
  return absl::OkStatus();
}

absl::Status ModelMetadata(Exchange& exchange, const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& response) {
  TG_ASSIGN_OR_RETURN(const Servable servable, Find(exchange, request.name(), request.version()));
  response.set_name(request.name());
  response.add_versions(absl::StrCat(servable.model->version));
  response.set_platform(kPlatform);
  auto& input = *response.add_inputs();
  input.set_name(kInput);
  input.set_datatype(servable.has_text_ids() ? "BYTES" : "INT64");
  input.add_shape(-1);
  auto& output = *response.add_outputs();
  output.set_name(kOutput);
  output.set_datatype("FP32");
  output.add_shape(-1);
  output.add_shape(servable.width());
  return absl::OkStatus();
}

absl::Status ModelConfig(Exchange& exchange, const inference::ModelConfigRequest& request,
                         inference::ModelConfigResponse& response) {
  TG_ASSIGN_OR_RETURN(const Servable servable, Find(exchange, request.name(), request.version()));
  inference::ModelConfig& config = *response.mutable_config();
  config.set_name(request.name());
  config.set_platform(kPlatform);
  inference::ModelInput& input = *config.add_input();
  input.set_name(kInput);
  input.set_data_type(servable.has_text_ids() ? inference::TYPE_STRING : inference::TYPE_INT64);
  input.add_dims(-1);
  inference::ModelOutput& output = *config.add_output();
  output.set_name(kOutput);
  output.set_data_type(inference::TYPE_FP32);
  output.add_dims(-1);
  output.add_dims(servable.width());
  return absl::OkStatus();
}

absl::Status Unregister(Exchange&, const inference::UnregisterRequest&,
                        inference::UnregisterResponse&) {
  return absl::OkStatus();
}

constexpr auto& SystemSharedMemoryUnregister = Unregister;
constexpr auto& CudaSharedMemoryUnregister = Unregister;

// The generated CallbackService, except that ModelInfer takes and gives bytes.
using Rpcs = inference::GRPCInferenceService;
using HealthRpcs = Rpcs::WithCallbackMethod_ServerLive<
    Rpcs::WithCallbackMethod_ServerReady<Rpcs::WithCallbackMethod_ModelReady<Rpcs::Service>>>;
using MetadataRpcs = Rpcs::WithCallbackMethod_ServerMetadata<
    Rpcs::WithCallbackMethod_ModelMetadata<Rpcs::WithCallbackMethod_ModelConfig<HealthRpcs>>>;
using AllRpcs =
    Rpcs::WithRawCallbackMethod_ModelInfer<Rpcs::WithCallbackMethod_SystemSharedMemoryUnregister<
        Rpcs::WithCallbackMethod_CudaSharedMemoryUnregister<MetadataRpcs>>>;

class OpenInferenceService final : public AllRpcs {
 public:
  explicit OpenInferenceService(engine::Engine& engine) : engine_(engine) {}

  TG_SERVE(ServerLive, inference::ServerLiveRequest, inference::ServerLiveResponse)
  TG_SERVE(ServerReady, inference::ServerReadyRequest, inference::ServerReadyResponse)
  TG_SERVE(ServerMetadata, inference::ServerMetadataRequest, inference::ServerMetadataResponse)
  TG_SERVE(ModelReady, inference::ModelReadyRequest, inference::ModelReadyResponse)
  TG_SERVE(ModelMetadata, inference::ModelMetadataRequest, inference::ModelMetadataResponse)
  TG_SERVE(ModelConfig, inference::ModelConfigRequest, inference::ModelConfigResponse)
  TG_SERVE(ModelInfer, grpc::ByteBuffer, grpc::ByteBuffer)
  TG_SERVE(SystemSharedMemoryUnregister, inference::UnregisterRequest,
           inference::UnregisterResponse)
  TG_SERVE(CudaSharedMemoryUnregister, inference::UnregisterRequest, inference::UnregisterResponse)

 private:
  engine::Engine& engine_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeOpenInferenceService(engine::Engine& engine) {
  return std::make_shared<OpenInferenceService>(engine);
}

}  // namespace tilegraph::rpc
