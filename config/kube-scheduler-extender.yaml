# Append this to kube-scheduler's KubeSchedulerConfiguration.
percentageOfNodesToScore: 100 # Or a pod can wait while a node that was not sampled has room.
extenders:
  - urlPrefix: http://127.0.0.1:32766/gpushare-scheduler
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    weight: 1
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
    managedResources:
      # Amounts are judged card by card, so that a refusal says more than "Insufficient".
      - {name: aliyun.com/gpu-mem, ignoredByScheduler: true}
      - {name: gpuslice.io/memory, ignoredByScheduler: true}
      - {name: gpuslice.io/compute, ignoredByScheduler: true}
      - {name: gpuslice.io/gpus, ignoredByScheduler: false}
