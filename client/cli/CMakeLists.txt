find_package(CLI11 REQUIRED)

tilegraph_program(tilegraph tilegraph_client network snapshot CLI11::CLI11
  nlohmann_json::nlohmann_json absl::btree absl::log_globals
  absl::log_initialize absl::synchronization)
set_source_files_properties(parse.cc PROPERTIES
  COMPILE_DEFINITIONS TILEGRAPH_VERSION="${PROJECT_VERSION}")
