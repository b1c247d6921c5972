# A pod with a ResourceClaim and a pod in gpushare's spelling share one card. It needs the chart's dra.enabled.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: four-gib
spec:
  spec:
    devices:
      requests:
        - name: share
          exactly:
            deviceClassName: gpuslice.io
            capacity:
              requests:
                memory: 4Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: with-claim
spec:
  terminationGracePeriodSeconds: 1
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: four-gib
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "env | grep -E '^(NVIDIA|GPUSLICE)_' | sort; trap exit TERM; sleep 999999 & wait"]
      resources:
        claims:
          - name: gpu
---
apiVersion: v1
kind: Pod
metadata:
  name: with-gpushare
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:stable
      command: [sh, -c, "env | grep -E '^(NVIDIA|ALIYUN|GPUSLICE)_' | sort; trap exit TERM; sleep 999999 & wait"]
      resources:
        limits:
          aliyun.com/gpu-mem: 4
