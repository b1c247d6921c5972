# shellcheck shell=bash
# Sourced by tools/kubeadm-cluster: one bridge joins the nodes and the registry, and each node routes to the others' pods.

nodes=(control-plane worker1 worker2)

# for_family IPV4 IPV6: prints the one for this cluster.
for_family() { if [ "$CLUSTER_FAMILY" = 6 ]; then echo "$2"; else echo "$1"; fi; }

number_of() {
  local i
  for i in "${!nodes[@]}"; do [ "${nodes[i]}" != "$1" ] || echo "$i"; done
}

gateway() { for_family 192.168.77.1 fd00:77::1; }
address_of() { echo "$(gateway)$(number_of "$1")"; }
pod_subnet_of() { for_family "10.244.$(number_of "$1").0/24" "fd00:244:0:$(number_of "$1")::/64"; }

hosts_file() {
  local node
  printf '%s\n' "127.0.0.1 localhost" "$(gateway) $CLUSTER_REGISTRY"
  for node in "${nodes[@]}"; do echo "$(address_of "$node") $node"; done
}

# Call it in the outer namespaces, which have no other interface.
create_bridge() {
  busybox ip link set lo up
  busybox brctl addbr lan
  # A bridge otherwise takes the lowest address of its ports, which changes as nodes come and go.
  busybox ip link set lan address 02:00:00:00:00:01 up
  [ "$CLUSTER_FAMILY" = 4 ] || echo 0 >/proc/sys/net/ipv6/conf/lan/accept_dad
  busybox ip addr add "$(gateway)/$(for_family 24 64)" dev lan
}

# plug_in NODE PID: joins that process's network namespace to the bridge.
plug_in() {
  local node routes
  routes="{\"dst\": \"$(for_family 0.0.0.0/0 ::/0)\", \"gw\": \"$(gateway)\"}"
  for node in "${nodes[@]}"; do
    [ "$node" = "$1" ] || routes+=", {\"dst\": \"$(pod_subnet_of "$node")\", \"gw\": \"$(address_of "$node")\"}"
  done
  # A node keeps its MAC address through a reboot, or its neighbours would call the old one for a while.
  CNI_COMMAND=ADD CNI_CONTAINERID=$1 CNI_NETNS=/proc/$2/ns/net CNI_IFNAME=eth0 "$CNI_PATH/bridge" <<END
{"cniVersion": "0.4.0", "name": "lan", "type": "bridge", "bridge": "lan",
 "runtimeConfig": {"mac": "02:00:00:00:01:0$(number_of "$1")"},
 "ipam": {"type": "static", "addresses": [{"address": "$(address_of "$1")/$(for_family 24 64)"}], "routes": [$routes]}}
END
}

# Call it in a node's namespaces. These are the settings that kubeadm's guide asks for, and each namespace has its own.
forward_packets() {
  echo 1 | tee /proc/sys/net/{ipv4/ip_forward,ipv6/conf/{all,default}/forwarding,bridge/bridge-nf-call-ip{,6}tables} >/dev/null
  echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
}
