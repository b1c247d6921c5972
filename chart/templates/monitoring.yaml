{{- $metrics := .Values.metrics | default dict }}
{{- if $metrics.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata: {{- include "gpuslice.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # A program that is not ready has most to say.
  selector: {app.kubernetes.io/name: gpuslice, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  ports:
    - {name: metrics, port: 32765, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "gpuslice.metadata" (list . $metrics.labels "metrics") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "gpuslice.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      honorLabels: true # Or a container's namespace and pod would be replaced by the agent's own.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if $metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "gpuslice.metadata" (list . $metrics.labels "alerts") | nindent 2 }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- if not (include "gpuslice.hasWebhook" .) }}
{{- $group := first $alerts.groups }}
{{- $rules := list }}
{{- range $group.rules }}{{ if ne .alert "GpusliceWebhookDown" }}{{ $rules = append $rules . }}{{ end }}{{ end }}
{{- $_ := set $group "rules" $rules }}
{{- end }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if $metrics.recordingRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "gpuslice.metadata" (list . $metrics.labels "recording-rules") | nindent 2 }}
spec: {{- .Files.Get "files/recording-rules.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gpuslice.metadata" (list . (merge dict ($metrics.labels | default dict) (dict "grafana_dashboard" "1")) "dashboard") | nindent 2 }}
data:
  gpuslice.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
