find_package(SQLite3 3.35 REQUIRED)

tilegraph_library(server_store PUBLIC server_model server_base snapshot absl::flat_hash_map
  PRIVATE ${SQLite3_LIBRARIES} absl::cleanup absl::crc32c absl::flat_hash_set absl::log)
target_include_directories(server_store SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
