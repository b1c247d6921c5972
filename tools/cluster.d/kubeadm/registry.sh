# shellcheck shell=bash
# Sourced by tools/kubeadm-cluster: a registry with the images that kubeadm and the tests pull.
: "${dir:?}"

kubernetes_version() { kubeadm version --output short; }
etcd_tag() { echo "$(etcd --version | sed -n 's/^etcd Version: //p')-0"; }

start_registry() {
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=registry -addext "subjectAltName=DNS:$CLUSTER_REGISTRY" \
    -keyout "$dir/registry.key" -out "$CLUSTER_REGISTRY_CA" 2>/dev/null
  cat >"$dir/registry.yaml" <<END
version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: "$dir/registry"}}
http: {addr: ":443", tls: {certificate: "$CLUSTER_REGISTRY_CA", key: "$dir/registry.key"}}
END
  run registry docker-registry serve "$dir/registry.yaml"
  wait_for "the registry" busybox nc "$CLUSTER_REGISTRY" 443 -e true
}

# Makes the node's containerd ask our registry in place of every other.
mirror_every_registry() {
  mkdir -p "$dir/registries/_default"
  cat >"$dir/registries/_default/hosts.toml" <<END
server = "https://$CLUSTER_REGISTRY"
[host."https://$CLUSTER_REGISTRY"]
  ca = "$CLUSTER_REGISTRY_CA"
END
}

# push NAME:TAG...: the OCI archive on stdin, under each of those names.
push() {
  local archive name
  archive=$(mktemp -p "$dir")
  cat >"$archive"
  for name; do skopeo copy --quiet "oci-archive:$archive" "docker://$CLUSTER_REGISTRY/$name"; done
  rm "$archive"
}

# add_iptables FOLDER: with the nftables back end, which kube-proxy's own image chooses on a new node.
add_iptables() {
  local libraries=${GPUSLICE_IPTABLES:?}/usr/lib/x86_64-linux-gnu name
  mkdir -p "$1"/{bin,usr/lib/x86_64-linux-gnu}
  cp "$GPUSLICE_IPTABLES/usr/sbin/xtables-nft-multi" "$1/bin/"
  for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$1/bin/$name"; done
  cp -a "$libraries/xtables" "$1/usr/lib/x86_64-linux-gnu/"
  LD_LIBRARY_PATH=$libraries add_libraries "$1" "$1/bin/xtables-nft-multi" "$libraries"/xtables/*.so
}

# push_program PROGRAM TAG
push_program() {
  local image=$dir/images/$1
  add_program "$image" "$1"
  if [ "$1" = kube-proxy ]; then
    add_iptables "$image"
    mkdir -p "$image/usr/local"
    ln -s /bin "$image/usr/local/bin" # kubeadm starts this one program by its path.
  fi
  folder_image "$image" "$1:$2" | push "$1:$2"
  rm -rf "$image"
}

push_kubernetes_images() {
  local program pause
  pause=$(kubeadm config images list --kubernetes-version "$(kubernetes_version)" 2>/dev/null | grep -o 'pause:.*')
  busybox_image | push library/busybox:stable "$pause"
  push_program etcd "$(etcd_tag)"
  for program in kube-{apiserver,controller-manager,scheduler,proxy}; do
    push_program "$program" "$(kubernetes_version)"
  done
}
