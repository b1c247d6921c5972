# Two pods share a simulated card, whose count of bytes they keep in one host folder. The first tries to take all of
# it and is stopped at its share; the second still gets what it asked for. The image is gpuslice's own, for the
# stand-in driver and the program in it.
apiVersion: v1
kind: Pod
metadata:
  name: greedy
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: gpuslice:0.2.0
      command: [/opt/gpuslice/lib/simgpu/fill, then=wait]
      env:
        - {name: GPUSLICE_SIM_CARDS, value: "T4:16Gi,T4:16Gi"}
        - {name: GPUSLICE_SIM_STATE, value: /cards/count}
      volumeMounts: [{name: cards, mountPath: /cards}]
      resources:
        limits: {gpuslice.io/memory: 4Gi, gpuslice.io/gpus: 1}
  volumes: [{name: cards, hostPath: {path: /run/gpuslice-example, type: DirectoryOrCreate}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: neighbour
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: gpuslice:0.2.0
      command: [/opt/gpuslice/lib/simgpu/fill, most=11Gi, then=wait]
      env:
        - {name: GPUSLICE_SIM_CARDS, value: "T4:16Gi,T4:16Gi"}
        - {name: GPUSLICE_SIM_STATE, value: /cards/count}
      volumeMounts: [{name: cards, mountPath: /cards}]
      resources:
        limits: {gpuslice.io/memory: 12Gi, gpuslice.io/gpus: 1}
  volumes: [{name: cards, hostPath: {path: /run/gpuslice-example, type: DirectoryOrCreate}}]
