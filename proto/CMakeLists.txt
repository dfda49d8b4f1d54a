# Generated headers are included by their path under this folder: "tilegraph/v1/service.pb.h".
# Messages and gRPC classes are separate targets, because most code needs the messages alone.
file(GLOB_RECURSE protos CONFIGURE_DEPENDS *.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

add_library(tilegraph_proto STATIC)
protobuf_generate(TARGET tilegraph_proto PROTOS ${protos}
  IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} PROTOC_OUT_DIR ${generated})
target_include_directories(tilegraph_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(tilegraph_proto PUBLIC protobuf::libprotobuf)

list(FILTER protos EXCLUDE REGEX "/types.proto$")
add_library(tilegraph_grpc STATIC)
protobuf_generate(TARGET tilegraph_grpc PROTOS ${protos}
  LANGUAGE grpc GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
  IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} PROTOC_OUT_DIR ${generated})
target_link_libraries(tilegraph_grpc PUBLIC tilegraph_proto gRPC::grpc++)
