# shellcheck shell=bash
# Sourced by both test clusters: containerd, and the kubelet's settings for running inside private namespaces.
: "${dir:?}"

# start_containerd POD_SUBNET DEFAULT_HANDLER
start_containerd() {
  local handler everywhere=0.0.0.0/0
  [[ $1 != *:* ]] || everywhere=::/0
  mkdir -p "$dir/cni"
  cat >"$dir/cni/10-pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "isGateway": true,
 "ipam": {"type": "host-local", "subnet": "$1", "routes": [{"dst": "$everywhere"}]}}]}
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
  [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = "$dir/registries"
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "${CNI_PATH:?the folder of the CNI plugins}"
    conf_dir = "$dir/cni"
  [plugins."io.containerd.grpc.v1.cri".containerd]
    default_runtime_name = "$2"
END
  # Whoever uses one of NVIDIA's handlers first puts a program of its name in $dir.
  for handler in runc nvidia nvidia-legacy; do
    cat >>"$dir/containerd.toml" <<END
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.$handler]
    runtime_type = "io.containerd.runc.v2"
END
    [ "$handler" = runc ] || echo "    options = {BinaryName = \"$dir/$handler\"}" >>"$dir/containerd.toml"
  done
  run containerd containerd --config "$dir/containerd.toml"
  wait_for containerd ctr version
}

# The start of a KubeletConfiguration. This kubelet manages no cgroup, and does not judge the host's disk.
confined_kubelet_config() {
  cat <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
}
