find_package(ZLIB REQUIRED)
find_package(libzip REQUIRED)

tilegraph_library(formats_arrays PUBLIC tilegraph_common
  PRIVATE ZLIB::ZLIB libzip::zip nlohmann_json::nlohmann_json absl::cleanup)
