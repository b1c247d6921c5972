# shellcheck shell=bash
# Sourced by both test clusters: starts and stops programs, whose commands, IDs and logs are files in $dir.
: "${dir:?}"

wait_for() {
  local what=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      echo "cluster: gave up waiting for $what. The ends of the logs:" >&2
      tail -n 5 "$dir"/*.log >&2
      return 1
    fi
    sleep 0.1
  done
}

# A process keeps its ports until its last thread has ended, which can be well after the first.
has_ended() {
  local states
  states=$(ps -L -o stat= -p "$1") || return 0
  ! grep -qv '^Z' <<<"$states"
}

start() {
  setsid bash "$dir/$1.cmd" </dev/null >>"$dir/$1.log" 2>&1 &
  echo $! >"$dir/$1.pid"
}

run() {
  local name=$1
  shift
  echo "exec ${*@Q}" >"$dir/$name.cmd"
  start "$name"
}

stop() {
  local pid
  pid=$(cat "$dir/$1.pid")
  rm "$dir/$1.pid"
  kill -KILL "$pid" 2>/dev/null || return 0
  wait_for "$1 to end" has_ended "$pid"
}
