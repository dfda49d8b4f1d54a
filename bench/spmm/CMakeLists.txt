find_package(CLI11 REQUIRED)

if(TILEGRAPH_CUDA)
  add_subdirectory(gpu)
endif()
tilegraph_program(tilegraph-bench kernels formats CLI11::CLI11 absl::time
  $<TARGET_NAME_IF_EXISTS:bench_gpu>)
target_compile_definitions(tilegraph-bench PRIVATE TILEGRAPH_CUDA=$<BOOL:${TILEGRAPH_CUDA}>)
