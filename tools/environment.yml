# Everything that builds, checks and tests gpuslice. ./dev installs it into its cache folder.
channels: [conda-forge]
dependencies:
  # The sysroot pin keeps the programs runnable on glibc 2.17; unpinned, the solver picks 2.34.
  - gxx_linux-64=15
  - sysroot_linux-64=2.17
  - cmake
  - ninja
  - ccache
  - pkg-config
  - libcurl
  - openssl=3
  - zlib
  - libboost-devel=1.91
  - libgrpc=1.83
  - libprotobuf
  - libabseil
  - yaml-cpp=0.8
  - cli11=2
  - prometheus-cpp=1.3
  - icu
  - gtest=1.17
  - gmock=1.17
  - cuda-nvml-dev=13
  # Each newer cuda.h needs its new calls sorted: see src/limiter/exempt.txt.
  - cuda-cudart-dev_linux-64=13.2
  - clang-tools=22
  - clangxx=22
  - compiler-rt=22
  - shellcheck
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - etcd
  - runc
  - cni-plugins
  - grpcurl
  - kubernetes-helm=4
  - skopeo
  - patchelf
  - libxml2
  - python=3.11
  - pytest
  - grpcio
  - ruff
  - mypy
  - selenium
  - biome=2
  - typescript=5
