# shellcheck shell=bash
# Sourced by both test clusters: the private namespaces that keep containerd and a kubelet apart from the host.
: "${dir:?}" "${self:?}"

why_no_kubelet() {
  local program
  [ "$(id -u)" = 0 ] || { echo "a kubelet needs root" && return; }
  unshare --net --mount --pid --fork --mount-proc true 2>/dev/null ||
    { echo "a kubelet needs private namespaces, which this machine does not allow" && return; }
  for program in containerd ctr runc busybox; do
    type -P "$program" >/dev/null || { echo "a kubelet needs $program on the PATH" && return; }
  done
  ! ldd "$(type -P busybox)" >/dev/null 2>&1 || echo "the pods' image needs a static busybox on the PATH"
}

# export_settings NAME...: writes the variables that a command gets inside the cluster. Set NO_PROXY first.
export_settings() {
  export CLUSTER_DIR=$dir KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/kubectl-cache PATH=${root:?}/build/bin:$PATH
  export HELM_CACHE_HOME=$dir/helm HELM_CONFIG_HOME=$dir/helm HELM_DATA_HOME=$dir/helm
  export NO_PROXY no_proxy=$NO_PROXY
  declare -p "${!CLUSTER_@}" "${!HELM_@}" KUBECONFIG KUBECACHEDIR PATH NO_PROXY no_proxy "$@" |
    sed 's/^declare -./export/' >"$dir/env"
}

make_state_folder() {
  [ ! -e "$dir" ] || { echo "cluster: $dir exists; name a new folder" >&2 && exit 2; }
  (umask 077 && mkdir -p "$dir")
}

# start_namespaces VERB: runs this script's VERB as their first process, and waits until it calls stay_ready.
start_namespaces() {
  rm -f "$dir/ready"
  setsid unshare --net --mount --uts --pid --fork --kill-child --mount-proc "$self" "$1" "$dir" \
    </dev/null >"$dir/boot.out" 2>&1 &
  echo $! >"$dir/namespaces"
  until [ -e "$dir/ready" ]; do
    kill -0 $! 2>/dev/null || { cat "$dir/boot.out" >&2 && exit 1; }
    sleep 0.1
  done
}

# What boots a cluster mounts over the system's folders, and must never run in the host's namespaces.
require_new_namespaces() {
  [ $$ = 1 ] || { echo "cluster: only up may boot a cluster" >&2 && exit 2; }
}

stay_ready() {
  touch "$dir/ready"
  sleep infinity &
  wait $! # The first process must reap orphans, which bash does while it waits.
}

# Prints the ID of the first process in the namespaces, or fails if they have ended.
namespace_init() {
  pgrep -P "$(cat "$dir/namespaces")" -f "cluster boot"
}

# enter_namespaces CMD...
enter_namespaces() {
  local init
  init=$(namespace_init) || { echo "cluster: nothing is running in $dir" >&2 && exit 1; }
  exec nsenter --target "$init" --net --mount --uts --pid --wd="$PWD" "$@"
}

# Kills every process in them.
end_namespaces() {
  local init
  init=$(namespace_init) || return 0
  kill -KILL "$init"
  wait_for "the shutdown" has_ended "$init"
}

# Call it in a node's new namespaces. The caller gives the node its own /var/lib/kubelet and /var/lib/cni.
isolate_node() {
  local knob
  require_new_namespaces
  busybox ip link set lo up
  mount --make-rshared /
  mount -t tmpfs none /run
  mount -t tmpfs none /var/log
  # The kubelet rewrites these host-wide settings; it gets copies.
  for knob in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [ -e "/proc/sys/$knob" ] || continue
    cat "/proc/sys/$knob" >"/run/${knob//\//_}"
    mount --bind "/run/${knob//\//_}" "/proc/sys/$knob"
  done
}

# Containers' cgroups outlive the namespaces. Only those of this node's own containers are removed.
remove_cgroups() {
  local path id
  for path in "$dir"/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    id=$(basename "$path")
    [ ! -e "$path" ] || rmdir /sys/fs/cgroup/{,*/}k8s.io/"$id" 2>/dev/null || true
  done
}
