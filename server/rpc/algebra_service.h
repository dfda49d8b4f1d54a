#pragma once

#include <memory>

namespace grpc {
class Service;
}  // namespace grpc

namespace tilegraph::engine {
class Engine;
}  // namespace tilegraph::engine

namespace tilegraph::rpc {

// tilegraph.v1.Algebra. `engine` outlives the server that it is given to.
std::shared_ptr<grpc::Service> MakeAlgebraService(engine::Engine& engine);

}  // namespace tilegraph::rpc
