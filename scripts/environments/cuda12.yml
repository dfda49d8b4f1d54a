# Compute capability 7.0 (V100) and later.
channels:
  - conda-forge
dependencies:
  - libtorch=2.10=cuda129*
  - cuda-nvcc=12.9
  - cuda-cudart-dev
  - cuda-cuobjdump
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcufft-dev
  - libcurand-dev
  - libcusolver-dev
  - libcusparse-dev
