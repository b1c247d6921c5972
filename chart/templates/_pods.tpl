{{/* What the pods have in common. */}}

{{/* Takes (list IMAGE_VALUES DEFAULT_TAG). A digest goes without that tag, which might name another version. */}}
{{- define "gpuslice.imageName" -}}
{{- $image := first . -}}
{{- $path := list (trimSuffix "/" $image.registry) $image.repository | compact | join "/" -}}
{{- $tag := $image.tag | default (ternary (last .) "" (empty $image.digest)) -}}
{{ list (list $path $tag | compact | join ":") $image.digest | compact | join "@" | quote }}
{{- end }}

{{- define "gpuslice.image" -}}
image: {{ include "gpuslice.imageName" (list .Values.image .Chart.AppVersion) }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes (list . OWN_ANNOTATIONS COMPONENT). */}}
{{- define "gpuslice.podMetadata" -}}
{{- $values := get (first .).Values (last .) -}}
labels: {{- include "gpuslice.labels" (list (first .) $values.podLabels (last .)) | nindent 2 }}
{{- with merge (index . 1) ($values.podAnnotations | default dict) }}
annotations: {{- include "gpuslice.asText" . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes (list . COMPONENT). */}}
{{- define "gpuslice.podBasics" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "gpuslice.name" . }}
priorityClassName: {{ $root.Values.priorityClassName | default (ternary "system-node-critical" (include "gpuslice.fullname" $root) (eq (last .) "agent")) | quote }}
enableServiceLinks: false
tolerations: {{ toJson (get $root.Values (last .)).tolerations }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "gpuslice.seccomp" -}}
seccompProfile: {{ .Values.seccompProfile | default (dict "type" "RuntimeDefault") | toJson }}
{{- end }}

{{- define "gpuslice.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift gives the pod a user from its namespace's range, and refuses any other. */}}
  {{- if not .Values.openShift }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  {{- include "gpuslice.seccomp" . | nindent 2 }}
{{- end }}

{{/* The first entries of a container's env. */}}
{{- define "gpuslice.env" -}}
- {name: LOG_LEVEL, value: {{ .Values.logLevel }}}
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
{{- range .Values.extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the fields of httpGet but its path. */}}
{{- define "gpuslice.probes" -}}
livenessProbe:
  httpGet: {{ merge (dict "path" "/healthz") . | toJson }}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {{ merge (dict "path" "/readyz") . | toJson }}
  timeoutSeconds: 5
  periodSeconds: 2
{{- end }}

{{/*
Takes (list . COMPONENT). The default is Kubernetes' own, but written out: a server-side apply cannot remove a
rollingUpdate that the API server filled in, so a later change to Recreate would be refused.
*/}}
{{- define "gpuslice.deploymentStrategy" -}}
{{- $values := get (first .).Values (last .) }}
{{- /* A node has each port once. */}}
{{- $steps := ternary (dict "maxSurge" "25%" "maxUnavailable" "25%") (dict "maxSurge" 0 "maxUnavailable" 1) (empty $values.hostNetwork) }}
{{- $strategy := deepCopy ($values.updateStrategy | default dict) }}
{{- if ne ($strategy.type | default "") "Recreate" }}
{{- range $name, $value := $strategy.rollingUpdate }}{{ $_ := set $steps $name $value }}{{ end }}
{{- $_ := set $strategy "rollingUpdate" $steps }}
{{- end -}}
strategy: {{ toJson $strategy }}
{{- end }}

{{/* Takes (list . COMPONENT). One replica gets no budget unless the user gives one, since it could only block drains. */}}
{{- define "gpuslice.disruptionBudget" -}}
{{- $values := get (first .).Values (last .) }}
{{- $budget := $values.podDisruptionBudget | default dict }}
{{- $bound := pick $budget "minAvailable" "maxUnavailable" }}
{{- if dig "enabled" (or $bound (gt (int $values.replicas) 1)) $budget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gpuslice.metadata" . | nindent 2 }}
spec:
  {{- $bound | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  {{- if include "gpuslice.kubeAtLeast" (list (first .) "1.27") }}
  unhealthyPodEvictionPolicy: AlwaysAllow # Or replicas that all crash would block every drain.
  {{- end }}
  selector:
    matchLabels: {{- include "gpuslice.selector" . | nindent 6 }}
{{- end }}
{{- end }}
