find_package(hwy CONFIG REQUIRED)
tilegraph_library(server_backend
  PUBLIC kernels server_base torch absl::cord absl::synchronization
  PRIVATE absl::log hwy::hwy_contrib $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)
target_compile_definitions(server_backend PRIVATE TILEGRAPH_CUDA=$<BOOL:${TILEGRAPH_CUDA}>)

# The libtorch in PyTorch's wheels exports an older copy of part of std::filesystem, whose
# remove_all crashes beside the rest. The real one wins if it is loaded first.
target_link_options(server_backend INTERFACE LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state)

# The wheels also carry the headers of an old Protobuf, which must not be found before the real ones.
get_target_property(protobuf_headers protobuf::libprotobuf INTERFACE_INCLUDE_DIRECTORIES)
list(GET protobuf_headers 0 protobuf_headers)
set(found_first ${PROJECT_BINARY_DIR}/include/protobuf)
file(MAKE_DIRECTORY ${found_first})
file(CREATE_LINK ${protobuf_headers}/google ${found_first}/google SYMBOLIC)
target_include_directories(server_backend SYSTEM INTERFACE ${found_first})
