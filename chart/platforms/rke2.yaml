# RKE2, with NVIDIA's GPU Operator, as RKE2's own guide sets it up. See docs/tasks/platforms.md.

# The operator creates this RuntimeClass.
runtimeClassName: nvidia

webhook:
  # The operator's own pods need every card, even with webhook.hideCards.
  excludeNamespaces: [kube-system, gpu-operator]
