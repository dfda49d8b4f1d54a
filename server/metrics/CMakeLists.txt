find_package(prometheus-cpp CONFIG REQUIRED)
find_package(Libevent CONFIG REQUIRED COMPONENTS extra pthreads)

tilegraph_library(server_metrics
  PUBLIC server_base absl::time
  PRIVATE prometheus-cpp::core libevent::extra libevent::pthreads absl::flat_hash_map
    absl::synchronization)
