# shellcheck shell=bash
# Sourced by tools/kubeadm-cluster: kubeadm init and kubeadm join.
: "${dir:?}" "${self:?}" "${nodes:?}"

# kubeadm's list of supported kernels and cgroup versions is narrower than what runs this cluster.
skipped_checks=--ignore-preflight-errors=SystemVerification

# As on a hardened cluster, a namespace needs a label before it can run pods that reach into the host.
pod_security_config() {
  cat <<END
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline}
      exemptions: {namespaces: [kube-system]}
END
}

kubeadm_config() {
  cat <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "$(address_of control-plane)"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubernetes_version)
networking:
  podSubnet: "$(for_family 10.244.0.0/16 fd00:244::/56)"
  serviceSubnet: "$(for_family 10.96.0.0/16 fd00:96::/112)"
dns: {disabled: true}
etcd:
  local:
    imageTag: $(etcd_tag)
    extraArgs: [{name: unsafe-no-fsync, value: "true"}]
controllerManager:
  extraArgs: [{name: leader-elect, value: "false"}] # On a busy machine it would lose its lease, and restart.
apiServer:
  extraArgs: [{name: admission-control-config-file, value: /etc/kubernetes/admission.yaml}]
  extraVolumes:
    - {name: admission, hostPath: /etc/kubernetes/admission.yaml, mountPath: /etc/kubernetes/admission.yaml}
---
$(confined_kubelet_config)
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0} # The size of the table is a setting of the whole host.
END
}

# logged NAME CMD...: runs CMD, and shows its output only if it fails.
logged() {
  "${@:2}" >"$dir/$1.log" 2>&1 || { tail -n 30 "$dir/$1.log" >&2 && return 1; }
}

form_cluster() {
  local settings=$dir/control-plane/etc/kubernetes join node
  "$self" on "$dir" control-plane mkdir -p /etc/kubernetes
  pod_security_config | "$self" on "$dir" control-plane tee /etc/kubernetes/admission.yaml >/dev/null
  kubeadm_config >"$dir/kubeadm.yaml"
  logged init "$self" on "$dir" control-plane kubeadm init --config "$dir/kubeadm.yaml" "$skipped_checks"
  cp "$settings/admin.conf" "$KUBECONFIG"
  read -ra join < <(kubeadm token create --print-join-command)
  for node in "${nodes[@]:1}"; do
    logged "join-$node" "$self" on "$dir" "$node" "${join[@]}" "$skipped_checks"
  done
  wait_for "the nodes" kubectl wait --for condition=Ready nodes --all --timeout 0
  wait_for kube-proxy kubectl wait -n kube-system --for "jsonpath={.status.numberReady}=${#nodes[@]}" \
    daemonset/kube-proxy --timeout 0
}
