tilegraph_library(server_engine
  PUBLIC server_store server_metrics absl::any_invocable absl::cord absl::flat_hash_map)
