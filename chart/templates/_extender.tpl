{{/* The part of kube-scheduler's configuration that calls the extender. */}}
{{- define "gpuslice.schedulerEntry" -}}
{{- $config := .Files.Get "files/kube-scheduler-extender.yaml" | fromYaml }}
{{- $entry := first $config.extenders }}
{{- if has "hami" .Values.spellings }}
{{- $_ := set $entry "managedResources" (append $entry.managedResources (dict "name" "nvidia.com/gpu" "ignoredByScheduler" false)) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/*
Three ranks of scores, so that each decides only among those that the one above finds equal. kube-scheduler's
liking for an empty node, a balanced one and one that has the image adds up to 300 at most. Our best node leads
by 500 to 900. What a pod asks for itself has 100 times its usual weight.
*/}}
{{- define "gpuslice.ownPreferences" -}}
plugins:
  score:
    enabled:
      - {name: TaintToleration, weight: 300}
      - {name: NodeAffinity, weight: 200}
      - {name: InterPodAffinity, weight: 200}
      - {name: PodTopologySpread, weight: 200}
{{- end }}

{{- define "gpuslice.schedulerConfig" -}}
{{- $config := include "gpuslice.schedulerEntry" . | fromYaml }}
{{- $entry := first $config.extenders }}
{{- $_ := set $entry "weight" 10 }}
{{- $ignored := list }}
{{- if .Values.scheduler.routeOtherPods }}
{{- /* An extender that manages no resource is called for every pod, and the profiles must ignore the amounts. */}}
{{- range $entry.managedResources }}{{ if .ignoredByScheduler }}{{ $ignored = append $ignored .name }}{{ end }}{{ end }}
{{- $_ := unset $entry "managedResources" }}
{{- end -}}
apiVersion: kubescheduler.config.k8s.io/{{ if include "gpuslice.kubeAtLeast" (list . "1.25") }}v1{{ else }}v1beta3{{ end }}
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceName: {{ include "gpuslice.name" (list . "scheduler") }}
  resourceNamespace: {{ quote .Release.Namespace }}
profiles:
  - schedulerName: {{ quote .Values.scheduler.name }}
    {{- include "gpuslice.ownPreferences" . | nindent 4 }}
    pluginConfig:
      # Or a Deployment's pods would be spread although they do not ask for it.
      - {name: PodTopologySpread, args: {defaultingType: List}}
      {{- if .Values.scheduler.routeOtherPods }}
      - {name: NodeResourcesFit, args: {ignoredResources: {{ toJson $ignored }}}}
  # Pods that ask for no GPU keep that spreading.
  - schedulerName: {{ include "gpuslice.othersScheduler" . | quote }}
    {{- include "gpuslice.ownPreferences" . | nindent 4 }}
      {{- end }}
{{ toYaml $config }}
{{- end }}

{{- define "gpuslice.othersScheduler" }}{{ .Values.scheduler.name }}-others{{ end }}

{{- define "gpuslice.statusPort" }}{{ dig "statusPage" "port" 32764 .Values.AsMap | int }}{{ end }}

{{- define "gpuslice.statusIsOpen" -}}
{{- if and (dig "statusPage" "listenOnAllAddresses" false .Values.AsMap) (ne (include "gpuslice.statusPort" .) "0") }}true{{ end }}
{{- end }}

{{/* Where the extender serves its metrics apart from bind. 0 for nowhere. */}}
{{- define "gpuslice.metricsPort" -}}
{{- if not (include "gpuslice.isDropIn" .) }}32765
{{- else }}{{ .Values.dropIn.metricsPort | default (ternary 32763 0 (dig "metrics" "serviceMonitor" false .Values.AsMap)) | int }}
{{- end }}
{{- end }}

{{/* Takes (list . FLAGS PROBE). */}}
{{- define "gpuslice.extenderContainer" -}}
{{- $root := first . -}}
- name: extender
  {{- include "gpuslice.image" $root | nindent 2 }}
  {{- $metricsPort := include "gpuslice.metricsPort" $root }}
  command:
    - gpuslice-scheduler
    {{- range index . 1 }}
    - {{ quote . }}
    {{- end }}
    - --policy={{ $root.Values.scheduler.policy | default "adaptive" }}
    {{- /* YAML reads a bare on or off as a boolean. */}}
    {{- $preemption := $root.Values.scheduler.preemption }}
    {{- if kindIs "bool" $preemption }}{{ $preemption = ternary "on" "off" $preemption }}{{ end }}
    - --preemption={{ $preemption | default (ternary "report" "on" (eq $root.Values.mode "drop-in")) }}
    {{- $keep := $root.Values.scheduler.keepRoom | default dict }}
    {{- $percent := dig "percent" "" $keep | toString }}
    - --keep-room-percent={{ $percent | default (ternary "0" "25" (eq $root.Values.mode "drop-in")) }}
    - --keep-room-after={{ $keep.after | default "5m" }}
    - --keep-room-for={{ $keep.for | default "15m" }}
    - --group-timeout={{ $root.Values.scheduler.groupTimeout | default "1m" }}
    - --status-port={{ include "gpuslice.statusPort" $root }}
    {{- if include "gpuslice.statusIsOpen" $root }}
    - "--status-address=::"
    {{- end }}
    {{- if ne $metricsPort "0" }}
    - --health-address=$(POD_IP)
    - --health-port={{ $metricsPort }}
  ports:
    - {name: metrics, containerPort: {{ $metricsPort }}}
    {{- end }}
  env: {{- include "gpuslice.env" $root | nindent 4 }}
  {{- include "gpuslice.probes" (last .) | nindent 2 }}
  resources: {{ toJson $root.Values.scheduler.resources }}
  {{- include "gpuslice.unprivileged" $root | nindent 2 }}
{{- end }}
