tilegraph_library(server_backend PUBLIC kernels torch absl::synchronization)
