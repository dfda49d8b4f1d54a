tilegraph_library(network PUBLIC gRPC::grpc absl::any_invocable
  PRIVATE absl::check absl::log)
