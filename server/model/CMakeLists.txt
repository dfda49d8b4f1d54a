tilegraph_library(server_model PUBLIC server_backend
  PRIVATE formats_arrays nlohmann_json::nlohmann_json absl::flat_hash_map)
