tilegraph_library(snapshot PUBLIC formats
  PRIVATE absl::cleanup absl::crc32c absl::hash absl::random_random nlohmann_json::nlohmann_json)
