# shellcheck shell=bash
# Sourced by ./dev: the benchmarks.
: "${root:?}" "${started_in:?}"

bench_limiter() {
  local folder=$PWD/build/bench/share
  build_programs >&2
  compile build limiter_bench >&2
  rm -rf "$folder"
  mkdir "$folder"
  cp build/lib/libgpuslice-limit.so "$folder/"
  echo "GPU-00000000-0000-0000-0000-000000000000 64Gi" >"$folder/limits"
  touch "$folder/ledger"
  # The agent writes the files through which launches are counted, and leaves the gate open when it ends.
  coproc build/bin/gpuslice-agent --gate "$folder:20"
  read -r <&"${COPROC[0]}"
  kill "$COPROC_PID"
  env -i LD_PRELOAD="$folder/libgpuslice-limit.so" LD_LIBRARY_PATH="$PWD/build/lib/simgpu" \
    GPUSLICE_SIM_CARDS=H200:140Gi GPUSLICE_SIM_STATE="$folder/card" build/bench/limiter_bench
}

bench_compute() {
  build_programs >&2
  python bench/compute.py
}

bench_topology() {
  build_programs >&2
  compile build topology_bench >&2
  build/bench/topology_bench "$@"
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
    bench_compute
    bench_topology 101
    in_new_cluster agent
    in_new_cluster scale
    in_new_cluster backlog
    in_new_cluster plugin
    ;;
  limiter | compute | topology) "bench_$1" "${@:2}" ;;
  agent | scale | backlog | plugin | replay | claims) in_new_cluster "$@" ;;
  packing)
    build_programs >&2
    (cd "$started_in" && python "$root/bench/packing.py" "${@:2}")
    ;;
  *) die "bench takes limiter, compute, topology, agent, scale, backlog, plugin, packing TRACE, replay TRACE or claims TRACE, not \"$1\"" ;;
  esac
}
