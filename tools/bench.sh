# shellcheck shell=bash
# Sourced by ./dev: the benchmarks.
: "${root:?}" "${started_in:?}"

bench_limiter() {
  local folder=$PWD/build/bench/share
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

# in_new_cluster SCRIPT [ARGUMENTS...]
in_new_cluster() (
  use_cluster_programs
  build_programs >&2
  compile build idle_extender >&2
  cluster=$(mktemp -u -t gpuslice-bench.XXXXXX)
  trap '"$root/tools/cluster" down "$cluster"' EXIT
  tools/cluster up "$cluster"
  cd "$started_in" || exit
  "$root/tools/cluster" in "$cluster" python "$root/bench/$1.py" "${@:2}"
)

bench() {
  case ${1:-all} in
  all)
    bench_limiter
    in_new_cluster agent
    in_new_cluster scale
    in_new_cluster backlog
    in_new_cluster plugin
    ;;
  limiter) bench_limiter ;;
  agent | scale | backlog | plugin | replay) in_new_cluster "$@" ;;
  packing)
    build_programs >&2
    (cd "$started_in" && python "$root/bench/packing.py" "${@:2}")
    ;;
  *) die "bench takes limiter, agent, scale, backlog, plugin, packing TRACE or replay TRACE, not \"$1\"" ;;
  esac
}
