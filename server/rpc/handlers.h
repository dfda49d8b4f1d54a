#pragma once

#include "absl/status/status.h"
#include "server/rpc/exchange.h"
#include "tilegraph/v1/service.pb.h"

// The handlers of the Tilegraph service: translate, call the engine, translate back. service.proto
// says what each does.

namespace tilegraph::rpc {

absl::Status GetStatus(Exchange&, v1::GetStatusRequest&, v1::ServerStatus&);
absl::Status CreateTensor(Exchange&, v1::CreateTensorRequest&, v1::Tensor&);
absl::Status WriteTensor(Exchange&, v1::WriteTensorRequest&, v1::WriteTensorResponse&);
absl::Status ReadTensor(Exchange&, v1::ReadTensorRequest&, v1::ReadTensorResponse&);
absl::Status DropTensors(Exchange&, v1::DropTensorsRequest&, v1::DropTensorsResponse&);

absl::Status LoadGraph(Exchange&, v1::LoadGraphRequest&, v1::GraphInfo&);
absl::Status UpdateGraph(Exchange&, v1::UpdateGraphRequest&, v1::GraphInfo&);
absl::Status DropGraph(Exchange&, v1::DropGraphRequest&, v1::DropGraphResponse&);
absl::Status ListGraphs(Exchange&, v1::ListGraphsRequest&, v1::ListGraphsResponse&);
absl::Status DescribeGraph(Exchange&, v1::DescribeGraphRequest&, v1::DescribeGraphResponse&);
absl::Status ExportGraph(Exchange&, v1::ExportGraphRequest&, v1::ExportGraphResponse&);

absl::Status LoadModel(Exchange&, v1::LoadModelRequest&, v1::ModelInfo&);
absl::Status DropModel(Exchange&, v1::DropModelRequest&, v1::DropModelResponse&);
absl::Status ListModels(Exchange&, v1::ListModelsRequest&, v1::ListModelsResponse&);
absl::Status DescribeModel(Exchange&, v1::DescribeModelRequest&, v1::ModelInfo&);
absl::Status ExportModel(Exchange&, v1::ExportModelRequest&, v1::ExportModelResponse&);

absl::Status Spmm(Exchange&, v1::SpmmRequest&, v1::SpmmResponse&);
absl::Status Infer(Exchange&, v1::InferRequest&, v1::InferResponse&);
absl::Status ScoreLinks(Exchange&, v1::ScoreLinksRequest&, v1::ScoreLinksResponse&);
absl::Status Recommend(Exchange&, v1::RecommendRequest&, v1::RecommendResponse&);

}  // namespace tilegraph::rpc
