tilegraph_library(server_base PUBLIC tilegraph_common absl::synchronization absl::time)
