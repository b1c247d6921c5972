# Three teams that each own a third of the cards in ../nodes.csv, and may borrow the rest while it is idle.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gpus
  namespace: research
  annotations:
    gpuslice.io/borrow-limit: 322Gi
spec:
  hard:
    limits.gpuslice.io/memory: 161Gi
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gpus
  namespace: serving
  annotations:
    gpuslice.io/borrow-limit: 322Gi
spec:
  hard:
    limits.gpuslice.io/memory: 161Gi
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gpus
  namespace: analytics
  annotations:
    gpuslice.io/borrow-limit: 322Gi
spec:
  hard:
    limits.gpuslice.io/memory: 161Gi
