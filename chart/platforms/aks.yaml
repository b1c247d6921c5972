# Azure Kubernetes Service, with the driver and the runtime that AKS installs. See docs/tasks/platforms.md.

# The control plane's own kube-scheduler cannot be configured.
mode: own-scheduler

# AKS labels GPU nodes, and Cluster Autoscaler counts those as unready until they offer nvidia.com/gpu. With hami they do.
spellings: [aliyun, hami]

webhook:
  annotations:
    # Or AKS rewrites each hook's namespaceSelector, and the next helm upgrade fails with a conflict.
    admissions.enforcer/disabled: "true"
