# Three pods of 4 GiB share one card, in either spelling.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "env | grep -E '^(NVIDIA|ALIYUN|GPUSLICE)_' | sort; trap exit TERM; sleep 999999 & wait"]
      resources:
        limits:
          gpuslice.io/memory: 4Gi # on each card
          gpuslice.io/gpus: 1 # distinct cards
---
apiVersion: v1
kind: Pod
metadata:
  name: inference
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "env | grep -E '^(NVIDIA|ALIYUN|GPUSLICE)_' | sort; trap exit TERM; sleep 999999 & wait"]
      resources:
        limits:
          gpuslice.io/memory: 4Gi
          gpuslice.io/gpus: 1
          gpuslice.io/compute: 30 # percent of each card's time
---
apiVersion: v1
kind: Pod
metadata:
  name: from-gpushare
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "env | grep -E '^(NVIDIA|ALIYUN|GPUSLICE)_' | sort; trap exit TERM; sleep 999999 & wait"]
      resources:
        limits:
          aliyun.com/gpu-mem: 4 # a plain count of the node's unit, GiB by default
