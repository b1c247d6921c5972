# Amazon EKS, with the NVIDIA variant of the Amazon Linux AMI. See docs/tasks/platforms.md, also for Bottlerocket.

# The control plane's own kube-scheduler cannot be configured.
mode: own-scheduler

# NVIDIA's runtime is containerd's default runtime on this AMI, and there is no RuntimeClass.
runtimeClassName: ""
