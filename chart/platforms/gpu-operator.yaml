# Any cluster whose driver and toolkit NVIDIA's GPU Operator manages. See docs/tasks/gpu-operator.md.

# The operator creates this RuntimeClass.
runtimeClassName: nvidia

webhook:
  # The operator's own pods need every card, even with webhook.hideCards.
  excludeNamespaces: [kube-system, gpu-operator]
