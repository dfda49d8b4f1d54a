#include "server/rpc/handlers.h"
#include "server/rpc/serve.h"
#include "server/rpc/services.h"
#include "tilegraph/v1/service.grpc.pb.h"

namespace tilegraph::rpc {
namespace {

class TilegraphService final : public v1::Tilegraph::CallbackService {
 public:
  explicit TilegraphService(engine::Engine& engine) : engine_(engine) {}

  TG_SERVE(GetStatus, v1::GetStatusRequest, v1::ServerStatus)
  TG_SERVE(CreateTensor, v1::CreateTensorRequest, v1::Tensor)
  TG_SERVE(WriteTensor, v1::WriteTensorRequest, v1::WriteTensorResponse)
  TG_SERVE(ReadTensor, v1::ReadTensorRequest, v1::ReadTensorResponse)
  TG_SERVE(DropTensors, v1::DropTensorsRequest, v1::DropTensorsResponse)
  TG_SERVE(LoadGraph, v1::LoadGraphRequest, v1::GraphInfo)
  TG_SERVE(UpdateGraph, v1::UpdateGraphRequest, v1::GraphInfo)
  TG_SERVE(DropGraph, v1::DropGraphRequest, v1::DropGraphResponse)
  TG_SERVE(ListGraphs, v1::ListGraphsRequest, v1::ListGraphsResponse)
  TG_SERVE(DescribeGraph, v1::DescribeGraphRequest, v1::DescribeGraphResponse)
  TG_SERVE(ExportGraph, v1::ExportGraphRequest, v1::ExportGraphResponse)
  TG_SERVE(LoadModel, v1::LoadModelRequest, v1::ModelInfo)
  TG_SERVE(DropModel, v1::DropModelRequest, v1::DropModelResponse)
  TG_SERVE(ListModels, v1::ListModelsRequest, v1::ListModelsResponse)
  TG_SERVE(DescribeModel, v1::DescribeModelRequest, v1::ModelInfo)
  TG_SERVE(ExportModel, v1::ExportModelRequest, v1::ExportModelResponse)
  TG_SERVE(Spmm, v1::SpmmRequest, v1::SpmmResponse)
  TG_SERVE(Infer, v1::InferRequest, v1::InferResponse)
  TG_SERVE(ScoreLinks, v1::ScoreLinksRequest, v1::ScoreLinksResponse)
  TG_SERVE(Recommend, v1::RecommendRequest, v1::RecommendResponse)

 private:
  engine::Engine& engine_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeTilegraphService(engine::Engine& engine) {
  return std::make_shared<TilegraphService>(engine);
}

}  // namespace tilegraph::rpc
