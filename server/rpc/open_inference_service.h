#pragma once

#include <memory>

namespace grpc {
class Service;
}  // namespace grpc

namespace tilegraph::engine {
class Engine;
}  // namespace tilegraph::engine

namespace tilegraph::rpc {

// inference.GRPCInferenceService. `engine` outlives the server that it is given to.
std::shared_ptr<grpc::Service> MakeOpenInferenceService(engine::Engine& engine);

}  // namespace tilegraph::rpc
