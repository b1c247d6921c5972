# Append this to kube-scheduler's KubeSchedulerConfiguration.
percentageOfNodesToScore: 100 # Or a pod can wait while a node that was not sampled has room.
extenders:
  - urlPrefix: http://127.0.0.1:32766/gpushare-scheduler
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt # Without it, kube-scheduler evicts pods for a GPU pod that then gets no card.
    bindVerb: bind
    # Our best node then leads by 100 to 180: more than kube-scheduler's liking for an empty node, and less than
    # the 200 of a pod's own preferred affinity.
    weight: 2
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
    # For ResourceClaims this list must go, or the extender is not called for them: see docs/tasks/resource-claims.md.
    managedResources:
      # Amounts are judged card by card, so that a refusal says more than "Insufficient".
      - {name: aliyun.com/gpu-mem, ignoredByScheduler: true}
      - {name: gpuslice.io/memory, ignoredByScheduler: true}
      - {name: gpuslice.io/compute, ignoredByScheduler: true}
      - {name: gpuslice.io/gpus, ignoredByScheduler: false}
      - {name: volcano.sh/gpu-memory, ignoredByScheduler: true}
      - {name: volcano.sh/gpu-number, ignoredByScheduler: false}
      - {name: volcano.sh/vgpu-memory, ignoredByScheduler: true}
      - {name: volcano.sh/vgpu-memory-percentage, ignoredByScheduler: true}
      - {name: volcano.sh/vgpu-cores, ignoredByScheduler: true}
      - {name: volcano.sh/vgpu-number, ignoredByScheduler: false}
      - {name: nvidia.com/gpumem, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
      - {name: nvidia.com/gpucores, ignoredByScheduler: true}
      - {name: nvidia.com/priority, ignoredByScheduler: true}
      # Only where agents serve HAMi's spelling. With it, pods for NVIDIA's own plugin need the extender too.
      # - {name: nvidia.com/gpu, ignoredByScheduler: false}
