find_package(OpenMP REQUIRED COMPONENTS CXX)

add_subdirectory(format)
add_subdirectory(plan)
add_subdirectory(cpu)
if(TILEGRAPH_CUDA)
  add_subdirectory(cuda)
endif()

tilegraph_library(kernels PUBLIC kernels_format kernels_plan
  PRIVATE kernels_cpu $<TARGET_NAME_IF_EXISTS:kernels_cuda>)
target_compile_definitions(kernels PRIVATE TILEGRAPH_CUDA=$<BOOL:${TILEGRAPH_CUDA}>)
