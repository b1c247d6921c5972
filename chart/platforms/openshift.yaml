# OpenShift, with NVIDIA's GPU Operator 25.10 or later. See docs/tasks/platforms.md.

# An operator owns the configuration of the cluster's own kube-scheduler.
mode: own-scheduler

openShift: true

# The GPU Operator creates this RuntimeClass, and adds its handler to CRI-O while CDI is on.
runtimeClassName: nvidia

agent:
  # SELinux keeps other containers from the kubelet's sockets.
  privileged: true

webhook:
  # The operator's own pods need every card, even with webhook.hideCards.
  excludeNamespaces: [kube-system, nvidia-gpu-operator]
