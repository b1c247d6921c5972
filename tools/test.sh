# shellcheck shell=bash
# Sourced by ./dev: runs the tests and counts them.

passed=0
failed=0
skipped=0
cluster_tool=tools/cluster
cluster_options=()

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
  local folder=build
  case $* in
  "") configure build ;;
  --sanitize) folder=build/sanitized && configure_with_asan ;;
  *) die "test unit takes only --sanitize" ;;
  esac
  compile "$folder" unit_tests
  run_ctest "$folder"
}

# run_ctest FOLDER [WRAPPER]
run_ctest() {
  local folder=$1 status=0
  rm -f "$folder/unit.xml"
  "${@:2}" ctest --test-dir "$folder" -j "$(nproc)" --no-tests=error --timeout 300 --output-on-failure --output-junit unit.xml |
    grep -Ev '^ *Start +[0-9]+:| Passed +[0-9.]+ sec$' || status=$?
  count "$folder/unit.xml" "$status"
}

prepare_python_tests() {
  use_musl
  use_prometheus
  use_browser
  use_release_programs
  use_cluster_programs # Last, so that its containerd is the first on the PATH.
  package_for_tests
}

# run_in_new_cluster NAME [PYTEST OPTIONS...]: call it in a subshell, whose end takes the cluster down.
run_in_new_cluster() {
  local name=$1
  shift
  rm -rf "build/$name.xml" "build/$name-logs"
  cluster=$(mktemp -u -t gpuslice-test.XXXXXX)
  trap '"$cluster_tool" down "$cluster"' EXIT
  export GOGC=400 GOMEMLIMIT=1GiB # Kubernetes' programs spend less time on collecting garbage.
  "$cluster_tool" up "$cluster" "${cluster_options[@]}" || return
  "$cluster_tool" in "$cluster" python -m pytest --junit-xml "build/$name.xml" "$@" && return
  mkdir "build/$name-logs" && cp "$cluster"/*.log "build/$name-logs/"
  echo "The cluster's logs are in build/$name-logs."
  return 1
}

# run_cluster_tests NAME [PYTEST OPTIONS...]
run_cluster_tests() {
  local status=0
  prepare_python_tests
  (run_in_new_cluster "$@") || status=$?
  count "build/$1.xml" "$status"
}

# run_on_kubeadm [--ipv6] [NAME...]: each of those files in tests/kubeadm, or else every one, on a new cluster.
run_on_kubeadm() {
  local name status
  cluster_tool=tools/kubeadm-cluster
  [ "${1:-}" != --ipv6 ] || { cluster_options=(--ipv6) && shift; }
  [ $# -gt 0 ] || set -- tests/kubeadm/test_*.py
  package_for_tests
  for name; do
    name=$(basename "$name" .py) name=${name#test_} status=0
    [ -e "tests/kubeadm/test_$name.py" ] || die "there is no tests/kubeadm/test_$name.py"
    echo "Building a cluster with kubeadm, for tests/kubeadm/test_$name.py..."
    (run_in_new_cluster "kubeadm-$name" "tests/kubeadm/test_$name.py") || status=$?
    count "build/kubeadm-$name.xml" "$status"
  done
}

# run_upgrade_test COMMIT|FOLDER: from that commit's own package, or from the one in that folder.
run_upgrade_test() {
  local commit earlier
  [ $# = 1 ] || die "test upgrade takes a commit, or a folder that an earlier ./dev package wrote"
  earlier=$(cd "${started_in:?}" && realpath -m -- "$1")
  if [ ! -e "$earlier/SHA256SUMS" ]; then
    commit=$(git rev-parse --verify --quiet "$1^{commit}") || die "\"$1\" is neither a commit nor a package's folder"
    earlier=${root:?}/build/earlier/$commit/dist
    if [ ! -e "$earlier/SHA256SUMS" ]; then
      echo "Building $1 in ${earlier%/*} (once)..."
      mkdir -p "${earlier%/*}"
      # Biome refuses to lint a tree that holds a second configuration.
      git archive "$commit" | tar -x -C "${earlier%/*}" --exclude=biome.json
      "${earlier%/*}/dev" package
    fi
  fi
  export GPUSLICE_EARLIER_PACKAGE=$earlier
  run_cluster_tests upgrade tests/upgrade/test_earlier_scheduler.py
  run_on_kubeadm upgrade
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
  local -A runs
  [[ $* =~ ^[0-9]*$ ]] || die "test fuzz takes only a number of seconds"
  configure_for_clang build/fuzz -DGPUSLICE_SANITIZE=fuzzer
  compile build/fuzz fuzz
  for seed in tests/fuzz/seeds/*; do
    name=$(basename "$seed")
    if [ $# -gt 0 ]; then
      length=("-max_total_time=$1") corpus=("build/fuzz/corpus/$name")
      mkdir -p "${corpus[@]}"
    fi
    while [ "$(jobs -rp | wc -l)" -ge "$(nproc)" ]; do sleep 0.2; done
    FUZZ_TARGET=$name TMPDIR=build/fuzz build/fuzz/bin/fuzz "${length[@]}" -timeout=20 -seed_inputs="$seed" \
      -artifact_prefix="build/fuzz/$name-" "${corpus[@]}" 2>"build/fuzz/$name.log" &
    runs[$name]=$!
  done
  for name in "${!runs[@]}"; do
    if wait "${runs[$name]}"; then
      echo "$name: $(tail -n 1 "build/fuzz/$name.log")"
      passed=$((passed + 1))
    else
      tail -n 40 "build/fuzz/$name.log"
      failed=$((failed + 1))
    fi
  done
}

# run_on_daemons FOLDER [PYTEST OPTIONS...]: real-cluster tests, with the scheduler and the agent of that build.
run_on_daemons() {
  # Beside build/lib, from which the agent loads the stand-in driver.
  export GPUSLICE_DAEMONS=${root:?}/$1-bin
  mkdir -p "$GPUSLICE_DAEMONS"
  cp "$1"/bin/gpuslice-{scheduler,agent} "$GPUSLICE_DAEMONS/"
  run_cluster_tests "$(basename "$1")" "${@:2}"
}

# The tests that have the scheduler's and the agent's threads at work.
run_under_tsan() {
  build_with_tsan
  # TSan cannot see the locks inside prebuilt libraries. Its suppressions go by the names of functions.
  export TSAN_OPTIONS="ignore_noninstrumented_modules=1 suppressions=$root/tests/tsan/suppressions"
  TSAN_OPTIONS+=" external_symbolizer_path=${toolchain:?}/bin/llvm-symbolizer"
  run_on_daemons build/threads -m threads "$@"
}

# The threaded tests that send the HTTP server, the binder and the allocator the most varied input.
run_under_asan() {
  configure_with_asan
  compile build/sanitized gpuslice-scheduler gpuslice-agent
  # gRPC and Abseil keep memory until the end.
  export ASAN_OPTIONS="detect_leaks=0 external_symbolizer_path=$toolchain/bin/llvm-symbolizer"
  run_on_daemons build/sanitized -m threads tests/test_{admission,bad_input,extender,preempt_verb,webhook}.py "$@"
}

# The tests that need a cluster mostly wait. So they run on two clusters at once, and the others beside them.
run_all_tests() {
  local name status
  local -A runs
  prepare_python_tests
  rm -f build/standalone.xml
  # These run outside any test cluster, and must not find the developer's own.
  KUBECONFIG=/dev/null PATH=$root/build/bin:$PATH \
    python -m pytest --junit-xml build/standalone.xml -m "not cluster" >build/standalone.log 2>&1 &
  runs[standalone]=$!
  for name in 0 1; do
    (run_in_new_cluster "cluster$name" -m cluster --half "$name") >"build/cluster$name.log" 2>&1 &
    runs[cluster$name]=$!
  done
  run_unit_tests
  echo "The other tests are running. Their progress is in build/standalone.log, build/cluster0.log and build/cluster1.log."
  for name in standalone cluster0 cluster1; do
    status=0
    wait "${runs[$name]}" || status=$?
    cat "build/$name.log"
    count "build/$name.xml" "$status"
  done
}

run_tests() {
  case ${1:-all} in
  all) run_all_tests ;;
  unit) run_unit_tests "${@:2}" ;;
  cluster) run_cluster_tests cluster "${@:2}" ;;
  threads) run_under_tsan "${@:2}" ;;
  addresses) run_under_asan "${@:2}" ;;
  kubeadm) run_on_kubeadm "${@:2}" ;;
  upgrade) run_upgrade_test "${@:2}" ;;
  arm64) run_arm64_tests "${@:2}" ;;
  fuzz) run_fuzzers "${@:2}" ;;
  soak) GPUSLICE_SOAK_MINUTES=${2:-30} run_cluster_tests cluster -s tests/soak.py ;;
  claims) run_cluster_tests cluster -s tests/claim_trials.py "${@:2}" ;;
  faults) run_simulation "${@:2}" ;;
  planted) exec python tests/simulation/plant_bugs.py "${@:2}" ;;
  *) die "test takes unit, cluster, threads, addresses, kubeadm, upgrade, arm64, fuzz, soak, claims, faults or planted, not \"$1\"" ;;
  esac
  echo "$passed passed, $failed failed, $skipped skipped"
  [ "$skipped" = 0 ] || [ -z "${CI:-}" ] || die "in CI a skipped test is a failure; the reasons are above"
  [ "$failed" = 0 ]
}
