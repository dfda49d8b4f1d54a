find_package(OpenSSL 3 REQUIRED)

tilegraph_library(server_rpc
  PUBLIC server_metrics absl::flat_hash_map absl::synchronization
  PRIVATE tilegraph_grpc gRPC::grpc++_reflection OpenSSL::SSL absl::log)
