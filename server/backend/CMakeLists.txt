tilegraph_library(server_backend
  PUBLIC kernels server_base torch absl::synchronization
  PRIVATE absl::log $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)
target_compile_definitions(server_backend PRIVATE TILEGRAPH_CUDA=$<BOOL:${TILEGRAPH_CUDA}>)
