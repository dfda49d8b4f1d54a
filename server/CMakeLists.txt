# Found here, so that the compiler flags which it sets reach no other folder.
set(TORCH_CUDA_ARCH_LIST 8.0) # it insists on one, although nothing here is CUDA source
find_package(Torch 2.10 REQUIRED)

add_present(base backend model store metrics engine rpc)
