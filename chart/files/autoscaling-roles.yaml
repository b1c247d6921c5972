# What the extender needs with --autoscaling. The chart grants these with autoscaling.enabled. Put the Role in the
# namespace of --placeholder-namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuslice-autoscaling
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [patch]} # For the guard against scale-down.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpuslice-autoscaling
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
