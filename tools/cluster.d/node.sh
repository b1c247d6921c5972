# shellcheck shell=bash
# Sourced by tools/cluster: its one node.
: "${dir:?}" "${root:?}"

# The kubelet refuses a loopback address, so the node gets this one on its private interface.
node_address=10.244.255.1

isolate() {
  isolate_node
  busybox ip addr add "$node_address/32" dev lo
  busybox ip addr add 10.96.0.1/32 dev lo
  # The paths of the device-plugin folder and of CNI's cache are fixed, so the host is left with two empty mount points.
  mkdir -p /var/lib/kubelet /var/lib/cni "$dir/kubelet"
  mount --bind "$dir/kubelet" /var/lib/kubelet
  mount -t tmpfs none /var/lib/cni
}

import() {
  folder_image "$1" "$2" | ctr -n k8s.io images import - >/dev/null
}

load() {
  local image=$dir/kube-scheduler-image name
  ctr -n k8s.io images import "$1" >/dev/null
  name=$(helm template "$root/chart" --kube-version "$(kube-scheduler --version | cut -d ' ' -f 2)" \
    --set webhook.enabled=false | sed -n 's/.*image: "\(.*kube-scheduler.*\)"/\1/p')
  add_program "$image" kube-scheduler
  import "$image" "$name"
}

start_node() {
  local claim_gate runtime=(--container-runtime-endpoint unix:///run/containerd/containerd.sock)
  start_containerd 10.244.0.0/24 runc
  busybox_image | ctr -n k8s.io images import -
  mkdir -p "$dir/static-pods"
  cat >"$dir/kubelet.yaml" <<END
$(confined_kubelet_config)
address: $node_address
staticPodPath: "$dir/static-pods"
volumePluginDir: "$dir/volume-plugins"
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
nodeStatusUpdateFrequency: 1s
END
  [[ $(kubelet --version) != *v1.23.* ]] || runtime+=(--container-runtime remote)
  read -ra claim_gate <<<"$(flag_for_claims)"
  run kubelet kubelet "${runtime[@]}" --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
    --hostname-override "$NODE_NAME" --node-ip "$node_address" "${claim_gate[@]}"
  wait_for "the node" kubectl wait --for condition=Ready "node/$NODE_NAME" --timeout 0
}
