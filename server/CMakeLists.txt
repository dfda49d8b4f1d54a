# Found here, so that the compiler flags which it sets reach no other folder.
set(TORCH_CUDA_ARCH_LIST 8.0) # it insists on one, although nothing here is CUDA source
find_package(Torch 2.10 REQUIRED)

add_subdirectory(base)
add_subdirectory(backend)
add_subdirectory(model)
add_subdirectory(store)
add_subdirectory(metrics)
add_subdirectory(engine)
add_subdirectory(rpc)

find_package(CLI11 REQUIRED)
tilegraph_program(tilegraph-server server_rpc network CLI11::CLI11 absl::log
  absl::log_initialize OpenSSL::Crypto)
set_source_files_properties(flags.cc PROPERTIES
  COMPILE_DEFINITIONS TILEGRAPH_VERSION="${PROJECT_VERSION}")
