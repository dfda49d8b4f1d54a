#pragma once

#include <memory>

namespace grpc {
class Service;
}  // namespace grpc

namespace tilegraph::engine {
class Engine;
}  // namespace tilegraph::engine

// The gRPC services. `engine` outlives the server that they are given to.

namespace tilegraph::rpc {

// tilegraph.v1.Tilegraph
std::shared_ptr<grpc::Service> MakeTilegraphService(engine::Engine& engine);
// tilegraph.v1.Algebra
std::shared_ptr<grpc::Service> MakeAlgebraService(engine::Engine& engine);
// inference.GRPCInferenceService
std::shared_ptr<grpc::Service> MakeOpenInferenceService(engine::Engine& engine);

}  // namespace tilegraph::rpc
