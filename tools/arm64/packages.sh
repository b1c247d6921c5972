# shellcheck shell=bash disable=SC2034
# Sourced by tools/arm64.sh: what the arm64 build needs beside the toolchain. A change here installs it all again.

# CLI11 is only headers.
arm64_compiler=(gxx_linux-aarch64=15 sysroot_linux-aarch64=2.17 cli11=2)
# Python runs the GPU programs of the limiter's tests.
arm64_libraries=(libcurl openssl=3 zlib libgrpc fmt=12 yaml-cpp=0.8 prometheus-cpp=1.3 icu python=3.11)
# That of the image, and of qemu.
arm64_glibc=(sysroot_linux-aarch64=2.34)
# Static libraries. Debian's Boost 1.88 has no Boost.Process.
arm64_debian=(libboost{,-container,-context,-json,-url}1.83-dev libgtest-dev libgmock-dev)
