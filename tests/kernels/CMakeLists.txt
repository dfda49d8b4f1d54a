tilegraph_test(kernels_test kernels $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)
target_compile_definitions(kernels_test PRIVATE TILEGRAPH_CUDA=$<BOOL:${TILEGRAPH_CUDA}>)
# The float64 loop is the one part that is worth optimising.
set_source_files_properties(reference.cc PROPERTIES COMPILE_OPTIONS -O2)
