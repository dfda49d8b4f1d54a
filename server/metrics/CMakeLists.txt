find_package(prometheus-cpp CONFIG REQUIRED)

tilegraph_library(server_metrics
  PUBLIC tilegraph_common absl::time absl::synchronization
  PRIVATE prometheus-cpp::pull absl::flat_hash_map)
