find_package(OpenSSL 3 REQUIRED)

tilegraph_library(server_rpc
  PUBLIC server_engine server_metrics absl::flat_hash_map absl::synchronization
  PRIVATE tilegraph_grpc gRPC::grpc++_reflection OpenSSL::SSL absl::log)
set_property(SOURCE open_inference_service.cc server_handlers.cc PROPERTY
  COMPILE_DEFINITIONS TILEGRAPH_VERSION="${PROJECT_VERSION}")
