{{/*
As YAML: "config", the part of kube-scheduler's configuration that calls the extender, and "ignored", the amounts that
its profiles must ignore. An extender that manages no resource is called for every pod, also for one with only claims.
*/}}
{{- define "gpuslice.extenderSettings" -}}
{{- $config := .Files.Get "files/kube-scheduler-extender.yaml" | fromYaml }}
{{- $entry := first $config.extenders }}
{{- $ignored := list }}
{{- if or .Values.scheduler.routeOtherPods (include "gpuslice.hasDra" .) }}
{{- range $entry.managedResources }}{{ if .ignoredByScheduler }}{{ $ignored = append $ignored .name }}{{ end }}{{ end }}
{{- $_ := unset $entry "managedResources" }}
{{- else if has "hami" .Values.spellings }}
{{- $_ := set $entry "managedResources" (append $entry.managedResources (dict "name" "nvidia.com/gpu" "ignoredByScheduler" false)) }}
{{- end }}
{{- toYaml (dict "config" $config "ignored" $ignored) }}
{{- end }}

{{/* For the cluster's own kube-scheduler. */}}
{{- define "gpuslice.schedulerEntry" -}}
{{- $settings := include "gpuslice.extenderSettings" . | fromYaml }}
{{- toYaml $settings.config }}
{{- with $settings.ignored }}
profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - {name: NodeResourcesFit, args: {ignoredResources: {{ toJson . }}}}
{{- end }}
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
{{- $settings := include "gpuslice.extenderSettings" . | fromYaml }}
{{- $config := $settings.config }}
{{- $_ := set (first $config.extenders) "weight" 10 -}}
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
      {{- with $settings.ignored }}
      - {name: NodeResourcesFit, args: {ignoredResources: {{ toJson . }}}}
      {{- end }}
      {{- if .Values.scheduler.routeOtherPods }}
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

{{/* As JSON. With no pools, the agents' nodes are one. */}}
{{- define "gpuslice.nodePools" -}}
{{- $pools := list }}
{{- range .Values.autoscaling.pools | default (list (dict "name" "default" "nodeSelector" .Values.agent.nodeSelector)) }}
{{- $pools = append $pools (set (deepCopy .) "memoryUnit" $.Values.memoryUnit) }}
{{- end }}
{{- toJson $pools }}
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
    - --preemption={{ include "gpuslice.word" $root.Values.scheduler.preemption | default (ternary "report" "on" (eq $root.Values.mode "drop-in")) }}
    - --defragment={{ include "gpuslice.word" $root.Values.scheduler.defragment | default "report" }}
    - --moves-per-hour={{ $root.Values.scheduler.movesPerHour | default 60 | int }}
    {{- if include "gpuslice.hasAutoscaling" $root }}
    - --autoscaling
    - --placeholder-namespace={{ $root.Release.Namespace }}
    - --scale-down-guard={{ ternary "on" "off" (dig "autoscaling" "scaleDownGuard" true $root.Values.AsMap) }}
    - {{ print "--node-pools=" (include "gpuslice.nodePools" $root) | quote }}
    {{- end }}
    {{- $keep := $root.Values.scheduler.keepRoom | default dict }}
    {{- $percent := dig "percent" "" $keep | toString }}
    - --keep-room-percent={{ $percent | default (ternary "0" "25" (eq $root.Values.mode "drop-in")) }}
    - --keep-room-after={{ $keep.after | default "5m" }}
    - --keep-room-for={{ $keep.for | default "15m" }}
    - --group-timeout={{ $root.Values.scheduler.groupTimeout | default "1m" }}
    {{- if include "gpuslice.needsLease" $root }}
    - --scheduler-lease={{ if include "gpuslice.isDropIn" $root }}kube-system/kube-scheduler{{ else }}{{ $root.Release.Namespace }}/{{ include "gpuslice.name" (list $root "scheduler") }}{{ end }}
    {{- end }}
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
