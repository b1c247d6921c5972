# GKE Standard, with Container-Optimized OS and Google's driver installer. See docs/tasks/platforms.md.

# The control plane's own kube-scheduler cannot be configured.
mode: own-scheduler

# GKE labels GPU nodes, and Cluster Autoscaler counts those as unready until they offer nvidia.com/gpu. With hami they do.
spellings: [aliyun, hami]

# The nodes have no NVIDIA runtime, so containers get the device nodes and the driver's folder, as from GKE's own plugin.
driverRoot: /home/kubernetes/bin/nvidia
agent:
  deviceListStrategy: device-nodes
