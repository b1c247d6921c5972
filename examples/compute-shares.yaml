# Two pods keep one simulated card busy. With the chart's computeLimit.mode=enforce they get 75% and 25% of its time,
# although the second runs four processes. Each prints every second what it has got.
apiVersion: v1
kind: Pod
metadata:
  name: share-75
  annotations: {gpuslice.io/card-policy: pack}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: gpuslice:0.2.0
      command: [/opt/gpuslice/lib/simgpu/busy]
      env:
        - {name: GPUSLICE_SIM_CARDS, value: "T4:16Gi,T4:16Gi"}
        - {name: GPUSLICE_SIM_STATE, value: /cards/count}
      volumeMounts: [{name: cards, mountPath: /cards}]
      resources:
        limits: {gpuslice.io/memory: 4Gi, gpuslice.io/gpus: 1, gpuslice.io/compute: 75}
  volumes: [{name: cards, hostPath: {path: /run/gpuslice-example, type: DirectoryOrCreate}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: share-25
  annotations: {gpuslice.io/card-policy: pack}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: gpuslice:0.2.0
      command: [/opt/gpuslice/lib/simgpu/busy, processes=4]
      env:
        - {name: GPUSLICE_SIM_CARDS, value: "T4:16Gi,T4:16Gi"}
        - {name: GPUSLICE_SIM_STATE, value: /cards/count}
      volumeMounts: [{name: cards, mountPath: /cards}]
      resources:
        limits: {gpuslice.io/memory: 4Gi, gpuslice.io/gpus: 1, gpuslice.io/compute: 25}
  volumes: [{name: cards, hostPath: {path: /run/gpuslice-example, type: DirectoryOrCreate}}]
