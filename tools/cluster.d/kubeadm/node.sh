# shellcheck shell=bash
# Sourced by tools/kubeadm-cluster: a machine that is ready for kubeadm. In these functions $dir is the node's folder.
: "${dir:?}" "${root:?}" "${self:?}"

declare -A cards_of=([worker1]="T4:16Gi,T4:16Gi" [worker2]="L4:24Gi")

# kubeadm and the control plane's pods write to these folders. What they write stays in $dir, and survives a reboot.
mount_own_disk() {
  local folder
  for folder in etc usr; do
    mkdir -p "$dir/$folder" "$dir/overlay-work/$folder"
    mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$dir/$folder,workdir=$dir/overlay-work/$folder" "/$folder"
  done
  mkdir -p "$dir/var/lib" "$dir/var/log"
  mount --bind "$dir/var/lib" /var/lib
  mount --bind "$dir/var/log" /var/log
}

# The simulated driver, and the tests' stand-in for NVIDIA's runtime, which brings it into containers.
install_nvidia_toolkit() {
  local cards=$1 devices=/run/nvidia/driver/dev name
  mkdir -p "$devices"
  for name in ctl -uvm $(seq 0 "$(tr -cd , <<<"$cards" | wc -c)"); do mknod -m 666 "$devices/nvidia$name" c 1 3; done
  cat >"$dir/nvidia" <<END
#!/bin/sh
case " \$* " in *" create "*)
  exec python -IS "$root/tests/programs/nvidia_runtime.py" legacy none $cards "$root/build/lib/simgpu" "\$@" ;;
esac
exec runc "\$@"
END
  chmod +x "$dir/nvidia"
}

# The few calls that kubeadm makes to systemd. The kubelet gets the flags of kubeadm's 10-kubeadm.conf.
systemctl() {
  case $* in
  daemon-reload | "status kubelet" | "is-enabled kubelet") ;;
  "is-active kubelet") if [ -e "$dir/kubelet.pid" ]; then echo active; else echo inactive && return 3; fi ;;
  "stop kubelet") [ ! -e "$dir/kubelet.pid" ] || stop kubelet ;;
  "start kubelet" | "restart kubelet")
    systemctl stop kubelet
    # shellcheck source=/dev/null
    . /var/lib/kubelet/kubeadm-flags.env
    # kubeadm drops an empty list from the kubelet's file, so a flag repeats that one setting.
    # shellcheck disable=SC2086
    run kubelet kubelet --enforce-node-allocatable= --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
      --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
    ;;
  *) echo "Unit ${*: -1}.service could not be found." && return 4 ;;
  esac
}

# Runs as the first process of the node's namespaces.
boot_node() {
  local name=${dir##*/} handler=runc
  isolate_node
  mount_own_disk
  hostname "$name"
  rm -f /etc/{hosts,resolv.conf,machine-id} /usr/bin/systemctl "$dir"/*.pid
  hosts_file >/etc/hosts
  : >/etc/resolv.conf
  md5sum <<<"$name" | cut -c1-32 >/etc/machine-id
  printf '#!/bin/bash\nexec %q systemctl %q "$@"\n' "$self" "$dir" >/usr/bin/systemctl
  chmod +x /usr/bin/systemctl
  forward_packets
  mirror_every_registry
  if [ -n "${cards_of[$name]:-}" ]; then
    install_nvidia_toolkit "${cards_of[$name]}"
    handler=nvidia
  fi
  start_containerd "$(pod_subnet_of "$name")" "$handler"
  stay_ready
}

power_on() {
  mkdir -p "$dir"
  start_namespaces boot-node
  plug_in "${dir##*/}" "$(namespace_init)" >"$dir/network.json" || { cat "$dir/network.json" >&2 && exit 1; }
  [ ! -e "$dir/var/lib/kubelet/config.yaml" ] || (enter_namespaces systemctl start kubelet)
}

power_off() {
  end_namespaces
  remove_cgroups
}
