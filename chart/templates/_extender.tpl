{{/* The part of kube-scheduler's configuration that calls the extender. */}}
{{- define "gpuslice.schedulerEntry" -}}
{{- $config := .Files.Get "files/kube-scheduler-extender.yaml" | fromYaml }}
{{- $entry := first $config.extenders }}
{{- if has "hami" .Values.spellings }}
{{- $_ := set $entry "managedResources" (append $entry.managedResources (dict "name" "nvidia.com/gpu" "ignoredByScheduler" false)) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{- define "gpuslice.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/{{ if include "gpuslice.kubeAtLeast" (list . "1.25") }}v1{{ else }}v1beta3{{ end }}
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: {{ include "gpuslice.name" (list . "scheduler") }}
  resourceNamespace: {{ quote .Release.Namespace }}
profiles:
  - schedulerName: {{ quote .Values.scheduler.name }}
{{ include "gpuslice.schedulerEntry" . }}
{{- end }}

{{/* Takes (list . FLAGS PROBE). */}}
{{- define "gpuslice.extenderContainer" -}}
{{- $root := first . -}}
- name: extender
  {{- include "gpuslice.image" $root | nindent 2 }}
  command: {{ prepend (index . 1) "gpuslice-scheduler" | toJson }}
  env: {{- include "gpuslice.env" $root | nindent 4 }}
  {{- include "gpuslice.probes" (last .) | nindent 2 }}
  resources: {{ toJson $root.Values.scheduler.resources }}
  {{- include "gpuslice.unprivileged" $root | nindent 2 }}
{{- end }}
