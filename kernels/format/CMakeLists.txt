tilegraph_library(kernels_format PUBLIC tilegraph_common OpenMP::OpenMP_CXX)
