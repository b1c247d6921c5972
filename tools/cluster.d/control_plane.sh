# shellcheck shell=bash
# Sourced by tools/cluster: etcd, the API server, the controllers and kube-scheduler.
: "${dir:?}" "${root:?}"

write_credentials() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
  openssl genrsa -out "$dir/accounts.key" 2048 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=clients -keyout "$dir/client-ca.key" \
    -out "$dir/client-ca.crt" 2>/dev/null
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: throwaway
clusters:
  - name: throwaway
    cluster: {server: "https://127.0.0.1:$CLUSTER_API_PORT", certificate-authority: "$dir/certs/apiserver.crt"}
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: throwaway, context: {cluster: throwaway, user: admin}}]
END
}

write_scheduler_config() {
  local version=v1
  [[ $(kube-scheduler --version) != *v1.2[34].* ]] || version=v1beta3
  cat <<END
apiVersion: kubescheduler.config.k8s.io/$version
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: "$KUBECONFIG", qps: 5000, burst: 5000}
leaderElection: {leaderElect: false}
END
  sed "s/:32766/:$PORT/" "$root/config/kube-scheduler-extender.yaml"
}

# As on GKE, a pod of the system's priority classes needs a quota that covers it.
write_admission_config() {
  cat <<END
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes:
            - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
END
}

# Lets ResourceClaims share a device, as they may by default from 1.36.
flag_for_claims() {
  [[ $(kube-apiserver --version) != *v1.3[45].* ]] || echo --feature-gates=DRAConsumableCapacity=true
}

start_control_plane() {
  local etcd=http://127.0.0.1:$((CLUSTER_API_PORT + 1)) peer=http://127.0.0.1:$((CLUSTER_API_PORT + 2))
  # With no kube-proxy, pods reach the API server because it listens at its Service's own address and port,
  # and it reaches webhooks by their pods' addresses.
  local address=0.0.0.0 gates=() claim_gate
  [ -z "$CLUSTER_NO_KUBELET" ] || address=127.0.0.1
  # As from 1.36, a pod's status keeps the device IDs that a kubelet with this gate reports.
  [[ $(kube-apiserver --version) != *v1.3[1-5].* ]] || gates=(--feature-gates ResourceHealthStatus=true)
  read -ra claim_gate <<<"$(flag_for_claims)"
  write_credentials
  write_admission_config >"$dir/admission.yaml"
  run etcd etcd --data-dir "$dir/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" \
    --unsafe-no-fsync
  # Nothing here taints or evicts for a node's conditions, so Node objects with no kubelet stay usable.
  run apiserver kube-apiserver --etcd-servers "$etcd" --cert-dir "$dir/certs" \
    --bind-address "$address" --secure-port "$CLUSTER_API_PORT" --advertise-address 127.0.0.1 \
    --endpoint-reconciler-type none --token-auth-file "$dir/tokens.csv" --client-ca-file "$dir/client-ca.crt" \
    --authorization-mode RBAC --allow-privileged --disable-admission-plugins TaintNodesByCondition \
    --service-account-key-file "$dir/accounts.key" --service-account-signing-key-file "$dir/accounts.key" \
    --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/16 \
    --admission-control-config-file "$dir/admission.yaml" \
    --kubelet-preferred-address-types InternalIP --enable-aggregator-routing "${gates[@]}" "${claim_gate[@]}"
  wait_for "the API server" kubectl get --raw /readyz

  run controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --service-account-private-key-file "$dir/accounts.key" --root-ca-file "$dir/certs/apiserver.crt" \
    --flex-volume-plugin-dir "$dir/volume-plugins" --controllers '*,-nodelifecycle'
  write_scheduler_config >"$dir/scheduler.yaml"
  run scheduler kube-scheduler --config "$dir/scheduler.yaml" --secure-port 0 "${claim_gate[@]}"
  wait_for "the controllers" kubectl get serviceaccount default
}
