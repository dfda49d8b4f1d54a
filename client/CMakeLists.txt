find_package(OpenSSL 3 REQUIRED)

tilegraph_library(tilegraph_client PUBLIC formats tilegraph_proto absl::time
  PRIVATE gRPC::grpc++ OpenSSL::Crypto absl::cleanup absl::cord absl::flat_hash_map
  absl::synchronization)
target_compile_features(tilegraph_client PUBLIC cxx_std_20)

add_subdirectory(cli)
