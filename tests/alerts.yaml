# For promtool. Each rule has a series that must fire it, and one, or a time, that must not.
rule_files: [../chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gpuslice_ready{component="scheduler", instance="a"}', values: 1x10 0x50}
      - {series: 'gpuslice_ready{component="scheduler", instance="b"}', values: 1x30 stale}
      - {series: 'gpuslice_ready{component="agent", node="sick"}', values: 0x60}
      - {series: 'gpuslice_ready{component="agent", node="restarting"}', values: 1x10 0x5 1x45}
    alert_rule_test:
      - {alertname: GpusliceSchedulerDown, eval_time: 30m}
      - alertname: GpusliceSchedulerDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No gpuslice-scheduler is ready, so GPU pods wait. Run kubectl gpuslice doctor."}
      - alertname: GpusliceAgentNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, component: agent, node: sick}
            exp_annotations: {summary: The agent of sick is not ready. Run kubectl gpuslice doctor.}

  - interval: 1m
    input_series:
      - {series: 'gpuslice_ready{component="webhook", instance="a"}', values: 1x10 0x50}
      - {series: 'gpuslice_ready{component="webhook", instance="b"}', values: 1x30 stale}
      - {series: 'gpuslice_ready{component="scheduler", node="dead"}', values: 1x60}
      - {series: 'gpuslice_agent_expected{node="dead", instance="a"}', values: 1x60}
      - {series: 'gpuslice_agent_expected{node="dead", instance="b"}', values: 1x60}
      - {series: 'gpuslice_ready{component="agent", node="dead"}', values: 1x10 stale}
      - {series: 'gpuslice_agent_expected{node="restarting"}', values: 1x60}
      - {series: 'gpuslice_ready{component="agent", node="restarting"}', values: 1x20 stale _x5 1x30}
      - {series: 'gpuslice_agent_expected{node="sick"}', values: 1x60}
      - {series: 'gpuslice_ready{component="agent", node="sick"}', values: 0x60}
      - {series: 'gpuslice_agent_expected{node="scraped-by-hand"}', values: 1x60}
      - {series: 'gpuslice_card_size_bytes{node="scraped-by-hand"}', values: 9x60}
      - {series: 'gpuslice_agent_expected{node="deleted"}', values: 1x10 stale}
      - {series: 'gpuslice_ready{component="agent", node="deleted"}', values: 1x8 stale}
    alert_rule_test:
      - {alertname: GpusliceWebhookDown, eval_time: 30m}
      - alertname: GpusliceWebhookDown
        eval_time: 34m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No gpuslice webhook is ready, so GPU pods cannot be created. Run kubectl gpuslice doctor.
      - {alertname: GpusliceAgentDown, eval_time: 15m}
      - alertname: GpusliceAgentDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, node: dead}
            exp_annotations: {summary: The agent of dead does not answer. Run kubectl gpuslice doctor.}

  - interval: 1m
    input_series:
      - {series: 'gpuslice_card_healthy{node="n", gpu="0"}', values: 1x90}
      - {series: 'gpuslice_card_healthy{node="n", gpu="1"}', values: 0x90}
      - {series: 'gpuslice_card_faults_total{node="n", gpu="0"}', values: 0x30 1x60}
      - {series: 'gpuslice_cluster_closed_cards{model="T4"}', values: 2x90}
      - {series: 'gpuslice_cluster_closed_cards{model="L4"}', values: 0x40 8x50}
      - {series: 'gpuslice_cluster_overbooked_cards{model="T4", instance="a"}', values: 2x90}
      - {series: 'gpuslice_cluster_overbooked_cards{model="T4", instance="b"}', values: 2x90}
      - {series: 'gpuslice_cluster_overbooked_cards{model="L4", instance="a"}', values: 0x90}
    alert_rule_test:
      - alertname: GpusliceCardUnhealthy
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: "n", gpu: "1"}
            exp_annotations: {summary: Card 1 of n is out of service. Check it with nvidia-smi.}
      - {alertname: GpusliceCardLeftService, eval_time: 30m}
      - alertname: GpusliceCardLeftService
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, node: "n", gpu: "0"}
            exp_annotations: {summary: A fault has taken card 0 of n out of service. See the node's events.}
      - alertname: GpusliceCardsClosed
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: info, model: T4}
            exp_annotations: {summary: 2 T4 cards take no new pods. Run kubectl gpuslice status.}
      - alertname: GpusliceCardsOverbooked
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, model: T4}
            exp_annotations: {summary: 2 T4 cards are overbooked. Run kubectl gpuslice doctor.}

  - interval: 1m
    input_series:
      - {series: 'gpuslice_waiting_pods{reason="MemoryTaken"}', values: 3x60}
      - {series: 'gpuslice_waiting_pods{reason="Gated"}', values: 9x60}
      - {series: 'gpuslice_waiting_pods{reason="NotTried"}', values: 0x60}
      - {series: 'gpuslice_scheduler_watch_age_seconds{resource="nodes"}', values: 9x60}
      - {series: 'gpuslice_scheduler_watch_age_seconds{resource="pods"}', values: 0+60x60}
      - {series: 'gpuslice_scheduler_binds_total{result="bound"}', values: 0+10x30 300x30}
      - {series: 'gpuslice_scheduler_binds_total{result="failed"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: GpuslicePodsWaiting, eval_time: 20m}
      - alertname: GpuslicePodsWaiting
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, reason: MemoryTaken}
            exp_annotations: {summary: 3 GPU pods wait with MemoryTaken. Run kubectl gpuslice explain -A.}
      - alertname: GpusliceWatchStale
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, resource: pods}
            exp_annotations: {summary: The scheduler has lost its watch on pods. Check the API server and its roles.}
      - {alertname: GpusliceBindsFailing, eval_time: 30m}
      - alertname: GpusliceBindsFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Most binds fail. Run kubectl gpuslice explain -A.}

  - interval: 1m
    input_series:
      - {series: 'gpuslice_container_refusals_total{namespace="a", pod="long-ago"}', values: 4x60}
      - {series: 'gpuslice_container_refusals_total{namespace="a", pod="lately"}', values: 0x35 1x25}
      - {series: 'gpuslice_container_refusals_total{namespace="a", pod="at-once"}', values: _x35 1x25}
      - {series: 'gpuslice_container_refusals_total{namespace="a", pod="never"}', values: _x35 0x25}
    alert_rule_test:
      - alertname: GpusliceContainerRefusedMemory
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, namespace: a, pod: lately}
            exp_annotations: {summary: a/lately has hit its GPU memory limit. Run kubectl gpuslice explain on it.}
          - exp_labels: {severity: info, namespace: a, pod: at-once}
            exp_annotations: {summary: a/at-once has hit its GPU memory limit. Run kubectl gpuslice explain on it.}
