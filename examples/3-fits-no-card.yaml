# The two cards now have 4 and 6 GiB free. Memory is never pooled, so this pod waits, and its events say why.
apiVersion: v1
kind: Pod
metadata:
  name: too-large
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "env | grep -E '^(NVIDIA|ALIYUN|GPUSLICE)_' | sort; trap exit TERM; sleep 999999 & wait"]
      resources:
        limits:
          gpuslice.io/memory: 8Gi
          gpuslice.io/gpus: 1
