# What trains and exports models, drives the end-to-end tests, and lints.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pytorch=2.10=cpu_mkl*
  - pytorch_geometric=2.7
  - numpy=2
  - scipy=1
  - safetensors
  - pandas=3
  - pyarrow-core=24
  - libparquet=24
  - grpcio=1.78
  - grpcio-tools=1.78
  - protobuf=6
  - matplotlib-base=3
  - pytest=9
  - pyyaml=6
  - clang-tools=22
  - clang-22 # the compiler headers that clang-tidy reads
  - ruff
  - mypy
