set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_ARCHITECTURES OFF) # find_package(Torch) rejects 90a, so targets carry their own
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
find_package(CUDAToolkit 12.4 REQUIRED)

# Machine code runs on later cards of its own major version. The PTX of 80 serves all others.
set(architectures 75-real 80 90a-real)
if(CUDAToolkit_VERSION_MAJOR LESS 13)
  list(PREPEND architectures 70-real)
endif()
set(TILEGRAPH_CUDA_ARCHITECTURES "${architectures}" CACHE STRING
  "GPUs to compile kernels for, in the notation of CMAKE_CUDA_ARCHITECTURES")

function(tilegraph_cuda_sources target)
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${TILEGRAPH_CUDA_ARCHITECTURES}")
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
endfunction()
