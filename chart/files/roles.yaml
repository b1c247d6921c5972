# The rights of the extender and the agent. The chart grants these; for programs that you run yourself, bind each
# role to the user that the program runs as.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuslice-scheduler
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]} # For a pod that waits for its volume.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]} # These two are for preemption.
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list]} # For where a pod with a volume can be moved.
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [get]} # For the sizes of groups.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # These two are only for ResourceClaims. It creates those of converted pods. From Kubernetes 1.36, an allocation
  # needs the second subresource too.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, create]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuslice-agent
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]} # For their gpuslice.io labels.
  # Only for memory in MiB or in Volcano's spellings: the kubelet's metrics show its feature gates.
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  # These two are only for --dra.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, patch]}
---
# Optional: with it the scheduler honours gpushare's unhealthy-gpu-<node> ConfigMaps.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuslice-scheduler
  namespace: kube-system
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
