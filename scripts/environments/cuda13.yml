# Compute capability 7.5 and later.
channels:
  - conda-forge
dependencies:
  - libtorch=2.10=cuda130*
  - cuda-nvcc=13.0
  - cuda-cudart-dev
  - cuda-cuobjdump
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcufft-dev
  - libcurand-dev
  - libcusolver-dev
  - libcusparse-dev
