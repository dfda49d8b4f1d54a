# The command and the C++ client alone, which need nothing beyond environment.yml.
channels:
  - conda-forge
dependencies: []
