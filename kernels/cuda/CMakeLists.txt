tilegraph_library(kernels_cuda PUBLIC kernels_plan CUDA::cudart)
tilegraph_cuda_sources(kernels_cuda)

list(JOIN TILEGRAPH_CUDA_ARCHITECTURES "," built_for)
set_source_files_properties(probe.cc PROPERTIES
  COMPILE_DEFINITIONS TILEGRAPH_CUDA_ARCHITECTURES="${built_for}")
