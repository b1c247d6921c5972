# On two 16 GiB cards, 10 GiB no longer fits the first, so this pod gets the second.
apiVersion: v1
kind: Pod
metadata:
  name: training
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "env | grep -E '^(NVIDIA|ALIYUN|GPUSLICE)_' | sort; trap exit TERM; sleep 999999 & wait"]
      resources:
        limits:
          gpuslice.io/memory: 10Gi
          gpuslice.io/gpus: 1
