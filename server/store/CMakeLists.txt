find_package(SQLite3 3.35 REQUIRED)

tilegraph_library(server_store PUBLIC server_model server_base snapshot absl::flat_hash_map
  PRIVATE SQLite::SQLite3 absl::cleanup absl::crc32c absl::flat_hash_set absl::log)
