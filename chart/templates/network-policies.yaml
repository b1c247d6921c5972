{{- /* Takes (list PORT PEERS). With no peers, every client may call. */}}
{{- define "gpuslice.ingressRule" -}}
- ports: [{port: {{ first . }}, protocol: TCP}]
  {{- with last . }}
  from: {{ toJson . }}
  {{- end }}
{{- end }}

{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- $podsOf := dict }}
{{- range list "agent" "scheduler" "webhook" }}
{{- $_ := set $podsOf . (dict "matchLabels" (include "gpuslice.selector" (list $ .) | fromYaml)) }}
{{- end }}
{{- /* A NetworkPolicy does not apply to a pod on the host's network. */}}
{{- $components := list "agent" }}
{{- if not (include "gpuslice.isDropIn" .) }}{{ $components = append $components "scheduler" }}{{ end }}
{{- if and (include "gpuslice.hasWebhook" .) (not .Values.webhook.hostNetwork) }}{{ $components = append $components "webhook" }}{{ end }}
{{- range $components }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gpuslice.metadata" (list $ .) | nindent 2 }}
spec:
  podSelector: {{ get $podsOf . | toJson }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if eq . "agent" }}
    {{- include "gpuslice.ingressRule" (list 32765 $policy.metricsFrom) | nindent 4 }}
    # The status page shows the memory in use.
    {{- include "gpuslice.ingressRule" (list 32765 (list (dict "podSelector" $podsOf.scheduler))) | nindent 4 }}
    {{- else if eq . "scheduler" }}
    {{- include "gpuslice.ingressRule" (list (include "gpuslice.metricsPort" $) $policy.metricsFrom) | nindent 4 }}
    {{- if include "gpuslice.statusIsOpen" $ }}
    {{- include "gpuslice.ingressRule" (list (include "gpuslice.statusPort" $) $policy.statusPageFrom) | nindent 4 }}
    {{- end }}
    {{- else }}
    {{- include "gpuslice.ingressRule" (list $.Values.webhook.port $policy.webhookFrom) | nindent 4 }}
    {{- include "gpuslice.ingressRule" (list (add1 $.Values.webhook.port) $policy.metricsFrom) | nindent 4 }}
    {{- end }}
  egress:
    # No selector can name the API server.
    - ports:
        {{- range $policy.apiServerPorts | default (list 443 6443) }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if eq . "agent" }}
    - ports: [{port: 10250, protocol: TCP}] # The kubelet's metrics show its feature gates.
    {{- else if eq . "scheduler" }}
    - ports: [{port: 32765, protocol: TCP}]
      to: [{podSelector: {{ toJson $podsOf.agent }}}]
    {{- end }}
    {{- range $policy.extraEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
