# No CUDA: a much smaller download.
channels:
  - conda-forge
dependencies:
  - libtorch=2.10=cpu_mkl*
