# What tests the chart, the image's recipe, the alert rules and stock inference clients.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - openssl=3
  - etcd=3
  - grpcurl=1
  - kubernetes-helm=4
  - kubernetes-server=1.34
  - prometheus=2
  - cuda-cudart=12 # perf_analyzer links it
