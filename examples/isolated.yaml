# A pod that gets a MIG instance to itself. It needs a card in MIG mode: see docs/tasks/mig.md.
apiVersion: v1
kind: Pod
metadata:
  name: isolated
  annotations:
    gpuslice.io/isolation: mig
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "env | grep ^GPUSLICE; echo END; sleep 86400"]
      resources:
        limits:
          gpuslice.io/gpus: 1
          gpuslice.io/memory: 30Gi
