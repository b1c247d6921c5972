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
  --sanitize) folder=build/sanitized && configure "$folder" -DGPUSLICE_SANITIZE=ON ;;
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

run_tests() {
  case ${1:-all} in
  all)
    run_unit_tests
    run_cluster_tests
    ;;
  unit) run_unit_tests "${@:2}" ;;
  cluster) run_cluster_tests "${@:2}" ;;
  *) die "test takes unit or cluster, not \"$1\"" ;;
  esac
  echo "$passed passed, $failed failed, $skipped skipped"
  [ "$skipped" = 0 ] || [ -z "${CI:-}" ] || die "in CI a skipped test is a failure; the reasons are above"
  [ "$failed" = 0 ]
}
