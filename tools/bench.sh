# shellcheck shell=bash
# Sourced by ./dev: the benchmarks.

bench() {
  local folder=$PWD/build/bench/share
  [ $# = 0 ] || die "bench takes no arguments"
  configure build
  compile build limiter simgpu_nvml limiter_bench
  rm -rf "$folder"
  mkdir "$folder"
  cp build/lib/libgpuslice-limit.so "$folder/"
  echo "GPU-00000000-0000-0000-0000-000000000000 64Gi" >"$folder/limits"
  touch "$folder/ledger"
  env -i LD_PRELOAD="$folder/libgpuslice-limit.so" LD_LIBRARY_PATH="$PWD/build/lib/simgpu" \
    GPUSLICE_SIM_CARDS=H200:140Gi GPUSLICE_SIM_STATE="$folder/card" build/bench/limiter_bench
}
