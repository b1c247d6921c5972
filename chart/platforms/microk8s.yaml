# MicroK8s, with its add-on nvidia, which installs NVIDIA's GPU Operator. See docs/tasks/platforms.md.

# The operator creates this RuntimeClass.
runtimeClassName: nvidia

# The device plugins' sockets stay in /var/lib/kubelet, which MicroK8s links to this folder if it can.
kubeletRoot: /var/snap/microk8s/common/var/lib/kubelet

webhook:
  # The operator's own pods need every card, even with webhook.hideCards.
  excludeNamespaces: [kube-system, gpu-operator-resources]

networkPolicy:
  apiServerPorts: [443, 16443]
