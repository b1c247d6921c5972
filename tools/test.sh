# shellcheck shell=bash
# Sourced by ./dev: runs the tests and counts them.

passed=0
failed=0
skipped=0

# count REPORT STATUS: adds up a JUnit report. A runner that failed with no failing test counts as one failure.
count() {
  local report=$1 status=$2 all=0 bad=0 left=0
  if [ -s "$report" ]; then
    all=$(xmllint --xpath 'count(//testcase)' "$report")
    bad=$(xmllint --xpath 'count(//testcase[failure or error])' "$report")
    left=$(xmllint --xpath 'count(//testcase[skipped and not(failure or error)])' "$report")
  fi
  passed=$((passed + all - bad - left))
  skipped=$((skipped + left))
  [ "$status" = 0 ] || [ "$bad" -gt 0 ] || bad=1
  failed=$((failed + bad))
}

run_unit_tests() {
  local folder=build status=0
  case $* in
  "") configure build ;;
  --sanitize) folder=build/sanitized && configure "$folder" -DGPUSLICE_SANITIZE=address ;;
  *) die "test unit takes only --sanitize" ;;
  esac
  compile "$folder" unit_tests
  rm -f "$folder/unit.xml"
  ctest --test-dir "$folder" -j "$(nproc)" --no-tests=error --timeout 300 --output-on-failure --output-junit unit.xml |
    grep -Ev '^ *Start +[0-9]+:| Passed +[0-9.]+ sec$' || status=$?
  count "$folder/unit.xml" "$status"
}

run_cluster_tests() {
  local status=0
  use_cluster_programs
  use_musl
  use_prometheus
  use_browser
  package build/dist
  rm -rf build/cluster.xml build/cluster-logs
  cluster=$(mktemp -u -t gpuslice-test.XXXXXX)
  trap 'tools/cluster down "$cluster"' EXIT
  tools/cluster up "$cluster"
  tools/cluster in "$cluster" python -m pytest --junit-xml build/cluster.xml "$@" || status=$?
  if [ "$status" != 0 ]; then
    mkdir build/cluster-logs && cp "$cluster"/*.log build/cluster-logs/
    echo "The cluster's logs are in build/cluster-logs."
  fi
  count build/cluster.xml "$status"
}

# run_simulation [OPTIONS...]
run_simulation() {
  configure build
  compile build simulation
  exec build/unit/simulation "$@"
}

# run_fuzzers [SECONDS]: for that long each, or else briefly and repeatably. What they learn is kept in build/fuzz.
run_fuzzers() {
  local seed name length=(-seed=1 -runs=20000) corpus=()
  [[ $* =~ ^[0-9]*$ ]] || die "test fuzz takes only a number of seconds"
  configure build/fuzz -DGPUSLICE_SANITIZE=fuzzer -DCMAKE_CXX_COMPILER="${toolchain:?}/bin/clang++"
  compile build/fuzz fuzz
  for seed in tests/fuzz/seeds/*; do
    name=$(basename "$seed")
    if [ $# -gt 0 ]; then
      length=("-max_total_time=$1") corpus=("build/fuzz/corpus/$name")
      mkdir -p "${corpus[@]}"
    fi
    if FUZZ_TARGET=$name TMPDIR=build/fuzz build/fuzz/bin/fuzz "${length[@]}" -timeout=20 -seed_inputs="$seed" \
      -artifact_prefix="build/fuzz/$name-" "${corpus[@]}" 2>"build/fuzz/$name.log"; then
      echo "$name: $(tail -n 1 "build/fuzz/$name.log")"
      passed=$((passed + 1))
    else
      tail -n 40 "build/fuzz/$name.log"
      failed=$((failed + 1))
    fi
  done
}

# The tests that have the scheduler's and the agent's threads at work, on builds of those two under TSan.
run_under_tsan() {
  build_with_tsan
  # Beside build/lib, from which the agent loads the stand-in driver.
  export GPUSLICE_DAEMONS=${root:?}/build/threads-bin
  mkdir -p "$GPUSLICE_DAEMONS"
  cp build/threads/bin/* "$GPUSLICE_DAEMONS/"
  # TSan cannot see the locks inside prebuilt libraries.
  export TSAN_OPTIONS="ignore_noninstrumented_modules=1 suppressions=$root/tests/tsan/suppressions"
  run_cluster_tests -m threads "$@"
}

run_tests() {
  case ${1:-all} in
  all)
    run_unit_tests
    run_cluster_tests
    ;;
  unit) run_unit_tests "${@:2}" ;;
  cluster) run_cluster_tests "${@:2}" ;;
  threads) run_under_tsan "${@:2}" ;;
  fuzz) run_fuzzers "${@:2}" ;;
  soak) GPUSLICE_SOAK_MINUTES=${2:-30} run_cluster_tests -s tests/soak.py ;;
  faults) run_simulation "${@:2}" ;;
  planted) exec python tests/simulation/plant_bugs.py "${@:2}" ;;
  *) die "test takes unit, cluster, threads, fuzz, soak, faults or planted, not \"$1\"" ;;
  esac
  echo "$passed passed, $failed failed, $skipped skipped"
  [ "$skipped" = 0 ] || [ -z "${CI:-}" ] || die "in CI a skipped test is a failure; the reasons are above"
  [ "$failed" = 0 ]
}
