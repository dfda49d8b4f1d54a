# find_package(tilegraph) provides the target tilegraph::client.
include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(Protobuf CONFIG)
find_dependency(OpenSSL 3)
find_dependency(gRPC CONFIG)
find_dependency(Iconv)
find_dependency(libzip)
find_dependency(nlohmann_json)
find_dependency(ZLIB)

include(${CMAKE_CURRENT_LIST_DIR}/tilegraph-targets.cmake)
