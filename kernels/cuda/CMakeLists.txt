tilegraph_library(kernels_cuda PUBLIC kernels_plan CUDA::cudart)
set_target_properties(kernels_cuda PROPERTIES CUDA_ARCHITECTURES "${TILEGRAPH_CUDA_ARCHITECTURES}")
target_compile_options(kernels_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)

list(JOIN TILEGRAPH_CUDA_ARCHITECTURES "," built_for)
set_source_files_properties(probe.cc PROPERTIES
  COMPILE_DEFINITIONS TILEGRAPH_CUDA_ARCHITECTURES="${built_for}")
