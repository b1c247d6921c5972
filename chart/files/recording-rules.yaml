# Prometheus's recording rules for kubectl gpuslice report --use-rules. They keep no pod's name, so they are small
# enough to keep for years.
groups:
  - name: gpuslice-usage
    rules:
      - record: namespace_model:gpuslice_booked_bytes:sum
        expr: sum by (namespace, model) (max by (namespace, pod, uid, container, UUID, model) (gpuslice_container_share_bytes))
      - record: namespace_model:gpuslice_used_bytes:sum
        expr: sum by (namespace, model) (max by (namespace, pod, uid, container, UUID, model) (gpuslice_container_used_bytes))
      - record: namespace_model:gpuslice_booked_cards:sum
        expr: |
          sum by (namespace, model) (max by (namespace, pod, uid, container, UUID, model) (
            gpuslice_container_share_bytes / on (node, UUID) group_left () max by (node, UUID) (gpuslice_card_size_bytes)))
      - record: namespace_model:gpuslice_busy_cards:sum
        expr: |
          sum by (namespace, model) (max by (namespace, pod, uid, container, UUID, model) (
            rate(gpuslice_container_gpu_seconds_total[2m])))
      # These two show the gaps.
      - record: cluster:gpuslice_cards:count
        expr: count(max by (node, UUID) (gpuslice_card_size_bytes))
      - record: node:gpuslice_agent_silent:max
        expr: max by (node) (gpuslice_agent_expected) unless on (node) gpuslice_card_size_bytes
