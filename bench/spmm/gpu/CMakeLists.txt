tilegraph_library(bench_gpu PUBLIC kernels PRIVATE kernels_cuda CUDA::cusparse absl::cleanup)
tilegraph_cuda_sources(bench_gpu)
