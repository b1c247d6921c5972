# Prometheus's alert rules. tests/alerts.yaml tests them.
groups:
  - name: gpuslice
    rules:
      - alert: GpusliceSchedulerDown
        expr: absent(gpuslice_ready{component="scheduler"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No gpuslice-scheduler is ready, so GPU pods wait. Run kubectl gpuslice doctor."
      # Remove this rule if you run no webhook. The chart does so itself.
      - alert: GpusliceWebhookDown
        expr: absent(gpuslice_ready{component="webhook"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No gpuslice webhook is ready, so GPU pods cannot be created. Run kubectl gpuslice doctor."
      # The cards' metrics name their node even where the scrape configuration adds no such label.
      - alert: GpusliceAgentDown
        expr: |
          max by (node) (gpuslice_agent_expected)
          unless on (node) (gpuslice_ready{component="agent"} or gpuslice_card_size_bytes)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.node }} does not answer. Run kubectl gpuslice doctor."
      - alert: GpusliceAgentNotReady
        expr: gpuslice_ready{component="agent"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.node }} is not ready. Run kubectl gpuslice doctor."
      - alert: GpusliceCardUnhealthy
        expr: gpuslice_card_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Card {{ $labels.gpu }} of {{ $labels.node }} is out of service. Check it with nvidia-smi."
      # A card can return before the rule above fires.
      - alert: GpusliceCardLeftService
        expr: increase(gpuslice_card_faults_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A fault has taken card {{ $labels.gpu }} of {{ $labels.node }} out of service. See the node's events."
      - alert: GpusliceCardsClosed
        expr: max by (model) (gpuslice_cluster_closed_cards) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} {{ $labels.model }} cards take no new pods. Run kubectl gpuslice status."
      - alert: GpusliceCardsOverbooked
        expr: max by (model) (gpuslice_cluster_overbooked_cards) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.model }} cards are overbooked. Run kubectl gpuslice doctor."
      - alert: GpuslicePodsWaiting
        expr: max by (reason) (gpuslice_waiting_pods{reason!="Gated"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} GPU pods wait with {{ $labels.reason }}. Run kubectl gpuslice explain -A."
      - alert: GpusliceWatchStale
        expr: max by (resource) (gpuslice_scheduler_watch_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The scheduler has lost its watch on {{ $labels.resource }}. Check the API server and its roles."
      - alert: GpusliceBindsFailing
        expr: sum(rate(gpuslice_scheduler_binds_total{result="failed"}[10m])) / sum(rate(gpuslice_scheduler_binds_total[10m])) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Most binds fail. Run kubectl gpuslice explain -A."
      # The second half is for a container that was refused before its first scrape.
      - alert: GpusliceContainerRefusedMemory
        expr: |
          increase(gpuslice_container_refusals_total[15m]) > 0
          or (gpuslice_container_refusals_total > 0 unless gpuslice_container_refusals_total offset 15m)
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has hit its GPU memory limit. Run kubectl gpuslice explain on it."
