# shellcheck shell=bash
# Sourced by tools/cluster: containerd and the kubelet, kept apart from the host.
: "${dir:?}" "${root:?}"

# The kubelet refuses a loopback address, so the node gets this one on its private interface.
node_address=10.244.255.1

isolate() {
  local path knob
  busybox ip link set lo up
  busybox ip addr add "$node_address/32" dev lo
  busybox ip addr add 10.96.0.1/32 dev lo
  mount --make-rshared /
  mount -t tmpfs none /run
  mount -t tmpfs none /var/log
  # The device-plugin folder's path is fixed, so the host is left with this one empty mount point.
  path=/var/lib/kubelet
  mkdir -p "$path" "$dir/kubelet"
  mount --bind "$dir/kubelet" "$path"
  # The kubelet rewrites these host-wide settings; it gets copies.
  for knob in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [ -e "/proc/sys/$knob" ] || continue
    cat "/proc/sys/$knob" >"/run/${knob//\//_}"
    mount --bind "/run/${knob//\//_}" "/proc/sys/$knob"
  done
  # containerd's CNI library caches its results under /var/lib/cni.
  mkdir -p /var/lib/cni
  mount -t tmpfs none /var/lib/cni
}

# Like NVIDIA's CUDA images, this one asks for every card unless something overrides it.
import_busybox() {
  local image=$dir/busybox applet
  mkdir -p "$image/bin"
  cp "$(type -P busybox)" "$image/bin/"
  for applet in sh env sleep cat ls grep sort true; do ln -s busybox "$image/bin/$applet"; done
  write_image "$image" busybox:stable '{"Env": ["PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all"],
    "Cmd": ["sh", "-c", "trap exit TERM; sleep 999999 & wait"]}' 1 | ctr -n k8s.io images import -
}

import() {
  write_image "$1" "$2" '{"Env": ["PATH=/bin", "LD_LIBRARY_PATH=/lib64"]}' 1 | ctr -n k8s.io images import - >/dev/null
}

load() {
  local image=$dir/kube-scheduler-image program name
  ctr -n k8s.io images import "$1" >/dev/null
  program=$(type -P kube-scheduler)
  name=$(helm template "$root/chart" --kube-version "$(kube-scheduler --version | cut -d ' ' -f 2)" \
    --set webhook.enabled=false | sed -n 's/.*image: "\(.*kube-scheduler.*\)"/\1/p')
  mkdir -p "$image"/{bin,lib64}
  cp "$program" "$image/bin/"
  cp -L /lib64/ld-linux-x86-64.so.2 "$image/lib64/"
  { ldd "$program" 2>/dev/null || true; } | sed -n 's|.* => \(/\S*\) .*|\1|p' | xargs -r cp -Lt "$image/lib64"
  import "$image" "$name"
}

start_containerd() {
  local handler
  mkdir -p "$dir/cni"
  cat >"$dir/cni/10-pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "isGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >"$dir/containerd.toml" <<END
version = 2
root = "$dir/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "busybox:stable"
  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
  disable_apparmor = true
  enable_cdi = true
  cdi_spec_dirs = ["/var/run/cdi"]
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "${CNI_PATH:?the folder of the CNI plugins}"
    conf_dir = "$dir/cni"
END
  # A test that uses one of NVIDIA's handlers first puts a program of its name in $dir.
  for handler in runc nvidia nvidia-legacy; do
    cat >>"$dir/containerd.toml" <<END
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.$handler]
    runtime_type = "io.containerd.runc.v2"
END
    [ "$handler" = runc ] || echo "    options = {BinaryName = \"$dir/$handler\"}" >>"$dir/containerd.toml"
  done
  run containerd containerd --config "$dir/containerd.toml"
  wait_for containerd ctr version
  import_busybox
}

start_node() {
  local runtime=(--container-runtime-endpoint unix:///run/containerd/containerd.sock)
  start_containerd
  mkdir -p "$dir/static-pods"
  cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
address: $node_address
staticPodPath: "$dir/static-pods"
volumePluginDir: "$dir/volume-plugins"
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
nodeStatusUpdateFrequency: 1s
END
  [[ $(kubelet --version) != *v1.23.* ]] || runtime+=(--container-runtime remote)
  run kubelet kubelet "${runtime[@]}" --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
    --hostname-override "$NODE_NAME" --node-ip "$node_address"
  wait_for "the node" kubectl wait --for condition=Ready "node/$NODE_NAME" --timeout 0
}

# Containers' cgroups outlive the namespaces. Only those of this cluster's own containers are removed.
remove_cgroups() {
  local path id
  for path in "$dir"/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    id=$(basename "$path")
    [ ! -e "$path" ] || rmdir /sys/fs/cgroup/{,*/}k8s.io/"$id" 2>/dev/null || true
  done
}
