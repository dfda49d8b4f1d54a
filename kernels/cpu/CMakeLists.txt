find_package(hwy CONFIG REQUIRED)
tilegraph_library(kernels_cpu PUBLIC kernels_format PRIVATE hwy::hwy)
# -O2 leaves its loops of unknown length scalar.
set_source_files_properties(metric.cc PROPERTIES COMPILE_OPTIONS -O3)
