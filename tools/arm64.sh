# shellcheck shell=bash
# Sourced by ./dev: builds for arm64 on x86-64, and runs the result under qemu.
: "${root:?}" "${cache:?}"

arm64=$cache/arm64-$(sha256sum <"$root/tools/arm64/packages.sh" | cut -c1-10)

use_arm64() {
  # shellcheck source=tools/arm64/packages.sh
  . "$root/tools/arm64/packages.sh"
  install_once "$arm64/compiler" "the compiler for arm64" "${arm64_compiler[@]}"
  install_once "$arm64/libraries" "the libraries for arm64" --platform linux-aarch64 "${arm64_libraries[@]}"
  install_once "$arm64/glibc" "glibc for arm64" "${arm64_glibc[@]}"
  unpack_debian13 "$arm64/debian" arm64 "${arm64_debian[@]}" ||
    die "the arm64 build needs packages of Debian 13; run it on Debian 12 or later"
  [ -x "$cache/debian/usr/bin/qemu-aarch64-static" ] || unpack_debian qemu-user-static ||
    die "the arm64 build needs Debian's qemu-user-static package; run it where apt-get can download that"
}

# As describe_amd64 in tools/release/stage.sh.
# shellcheck disable=SC2034
describe_arm64() {
  build=$root/build/arm64 libraries=$arm64/libraries header_folders=("$arm64"/{compiler,debian} "${toolchain:?}")
  triple=aarch64-conda-linux-gnu binutils=$arm64/compiler/bin/$triple-
  glibc=$arm64/glibc loader=lib/ld-linux-aarch64.so.1
}

# with_qemu COMMAND...: the command, for which arm64 programs start as any other does.
with_qemu() {
  "$root/tools/arm64/with-qemu" "$cache/debian/usr/bin/qemu-aarch64-static" \
    "$arm64/glibc/aarch64-conda-linux-gnu/sysroot" "$@"
}

# build_for_arm64 TARGET...: into build/arm64.
build_for_arm64() {
  local cuda=${toolchain:?}/targets/x86_64-linux/include # NVIDIA's declarations are the same for both.
  use_arm64
  # The last of two equal options wins. The build runs arm64 programs too: protoc and its plugin for gRPC.
  toolchain=$arm64/compiler configure build/arm64 \
    -DCMAKE_CXX_COMPILER="$arm64/compiler/bin/aarch64-conda-linux-gnu-g++" -DCMAKE_CXX_FLAGS=-Wno-psabi \
    -DCMAKE_PREFIX_PATH="$arm64/libraries;$arm64/compiler" -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath,$arm64/libraries/lib" \
    -D{Boost,GTest}_DIR="$root/tools/arm64" -DGPUSLICE_DEBIAN="$arm64/debian" -D{CUDA,NVML}_INCLUDE_DIR="$cuda"
  with_qemu env root="$root" bash -c "$(declare -f compile)"'; compile "$@"' compile build/arm64 "$@"
}

# run_arm64_tests [unit|limiter]: by default both.
run_arm64_tests() {
  local status=0
  case $* in "" | unit | limiter) ;; *) die "test arm64 takes only unit or limiter" ;; esac
  if [ "$*" != unit ]; then
    build_for_arm64 limiter fill busy simgpu_nvml
    GPUSLICE_LIMITER_BUILD=$root/build/arm64 GPUSLICE_WORKER_PYTHON=$arm64/libraries/bin/python \
      GPUSLICE_LIMITER_COMPILER=$arm64/compiler/bin/aarch64-conda-linux-gnu-gcc \
      with_qemu python -m pytest --junit-xml build/arm64/limiter.xml -m "not native" \
      tests/test_limit_{charges,loading,processes}.py tests/test_compute_gate.py || status=$?
    count build/arm64/limiter.xml "$status"
  fi
  if [ "$*" != limiter ]; then
    build_for_arm64 unit_tests
    run_ctest build/arm64 with_qemu
  fi
}
