# What builds tilegraph. scripts/build adds libtorch and CUDA from scripts/environments/.
channels:
  - conda-forge
dependencies:
  - gxx=14
  - cmake=4
  - ninja=1
  - ccache=4
  - pkg-config
  - patchelf
  - libgrpc=1.78
  - prometheus-cpp=1.3
  - libevent=2.1
  - openssl=3
  - libhwy=1.3
  - libsqlite=3
  - libarrow=24
  - libparquet=24
  - libzip=1
  - zlib=1
  - cli11=2
  - nlohmann_json=3
  - gtest=1.17
