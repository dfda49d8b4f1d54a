#pragma once

#include "absl/status/status.h"
#include "server/rpc/exchange.h"
#include "tilegraph/v1/service.pb.h"

// The handlers of the Tilegraph service: translate, call the engine, translate back. service.proto
// says what each does.

namespace tilegraph::rpc {

absl::Status GetStatus(Exchange&, const v1::GetStatusRequest&, v1::ServerStatus&);
absl::Status CreateTensor(Exchange&, const v1::CreateTensorRequest&, v1::Tensor&);
absl::Status WriteTensor(Exchange&, const v1::WriteTensorRequest&, v1::WriteTensorResponse&);
absl::Status ReadTensor(Exchange&, const v1::ReadTensorRequest&, v1::ReadTensorResponse&);
absl::Status DropTensors(Exchange&, const v1::DropTensorsRequest&, v1::DropTensorsResponse&);

absl::Status LoadGraph(Exchange&, const v1::LoadGraphRequest&, v1::GraphInfo&);
absl::Status UpdateGraph(Exchange&, const v1::UpdateGraphRequest&, v1::GraphInfo&);
absl::Status DropGraph(Exchange&, const v1::DropGraphRequest&, v1::DropGraphResponse&);
absl::Status ListGraphs(Exchange&, const v1::ListGraphsRequest&, v1::ListGraphsResponse&);
absl::Status DescribeGraph(Exchange&, const v1::DescribeGraphRequest&, v1::DescribeGraphResponse&);
absl::Status ExportGraph(Exchange&, const v1::ExportGraphRequest&, v1::ExportGraphResponse&);

absl::Status LoadModel(Exchange&, const v1::LoadModelRequest&, v1::ModelInfo&);
absl::Status DropModel(Exchange&, const v1::DropModelRequest&, v1::DropModelResponse&);
absl::Status ListModels(Exchange&, const v1::ListModelsRequest&, v1::ListModelsResponse&);
absl::Status DescribeModel(Exchange&, const v1::DescribeModelRequest&, v1::ModelInfo&);
absl::Status ExportModel(Exchange&, const v1::ExportModelRequest&, v1::ExportModelResponse&);

absl::Status Spmm(Exchange&, const v1::SpmmRequest&, v1::SpmmResponse&);
absl::Status Infer(Exchange&, const v1::InferRequest&, v1::InferResponse&);
absl::Status ScoreLinks(Exchange&, const v1::ScoreLinksRequest&, v1::ScoreLinksResponse&);
absl::Status Recommend(Exchange&, const v1::RecommendRequest&, v1::RecommendResponse&);

}  // namespace tilegraph::rpc
