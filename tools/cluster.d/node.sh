# shellcheck shell=bash
# Sourced by tools/cluster: containerd and the kubelet, kept apart from the host.
: "${dir:?}"

# The kubelet refuses a loopback address, so the node gets this one on its private interface.
node_address=10.244.255.1

isolate() {
  local path knob
  busybox ip link set lo up
  busybox ip addr add "$node_address/32" dev lo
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
import_image() {
  local image=$dir/image applet
  mkdir -p "$image/root/bin"
  cp "$(type -P busybox)" "$image/root/bin/"
  for applet in sh env sleep cat ls grep sort true; do ln -s busybox "$image/root/bin/$applet"; done
  tar -C "$image/root" -cf "$image/layer.tar" .
  cat >"$image/config.json" <<END
{"architecture": "amd64", "os": "linux",
 "config": {"Env": ["PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all"],
            "Cmd": ["sh", "-c", "trap exit TERM; sleep 999999 & wait"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$image/layer.tar" | cut -c1-64)"]}}
END
  echo '[{"Config": "config.json", "RepoTags": ["busybox:stable"], "Layers": ["layer.tar"]}]' \
    >"$image/manifest.json"
  tar -C "$image" -c manifest.json config.json layer.tar | ctr -n k8s.io images import -
}

start_containerd() {
  mkdir -p "$dir/cni"
  cat >"$dir/cni/10-pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "isGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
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
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "${CNI_PATH:?the folder of the CNI plugins}"
    conf_dir = "$dir/cni"
END
  run containerd containerd --config "$dir/containerd.toml"
  wait_for containerd ctr version
  import_image
}

start_node() {
  start_containerd
  mkdir -p "$dir/static-pods"
  cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
address: $node_address
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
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
  run kubelet kubelet --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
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
