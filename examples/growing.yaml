# A pod starts with 2 GiB of a simulated card, and its program takes 5 GiB. The annotation lets the share grow by
# itself, up to 6 GiB. kubectl gpuslice resize can give it more.
apiVersion: v1
kind: Pod
metadata:
  name: growing
  annotations: {gpuslice.io/memory-ceiling: 6Gi}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: gpuslice:0.2.0
      command: [/opt/gpuslice/lib/simgpu/fill, block=1Gi, most=5Gi, then=wait]
      env:
        - {name: GPUSLICE_SIM_CARDS, value: "T4:16Gi,T4:16Gi"}
        - {name: GPUSLICE_SIM_STATE, value: /cards/count}
      volumeMounts: [{name: cards, mountPath: /cards}]
      resources:
        limits: {gpuslice.io/memory: 2Gi, gpuslice.io/gpus: 1}
  volumes: [{name: cards, hostPath: {path: /run/gpuslice-example, type: DirectoryOrCreate}}]
