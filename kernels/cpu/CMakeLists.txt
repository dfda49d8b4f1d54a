find_package(hwy CONFIG REQUIRED)
tilegraph_library(kernels_cpu PUBLIC kernels_format PRIVATE hwy::hwy)
