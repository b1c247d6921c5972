{{/* What the pods have in common. */}}

{{/* Takes (list IMAGE_VALUES DEFAULT_TAG). */}}
{{- define "gpuslice.imageName" -}}
{{- $image := first . -}}
{{- $path := list (trimSuffix "/" $image.registry) $image.repository | compact | join "/" -}}
{{ print $path ":" ($image.tag | default (last .)) | quote }}
{{- end }}

{{- define "gpuslice.image" -}}
image: {{ include "gpuslice.imageName" (list .Values.image .Chart.AppVersion) }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes (list . COMPONENT). */}}
{{- define "gpuslice.podBasics" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "gpuslice.name" . }}
priorityClassName: {{ $root.Values.priorityClassName | default (ternary "system-node-critical" $root.Release.Name (eq (last .) "agent")) | quote }}
enableServiceLinks: false
tolerations: {{ toJson (get $root.Values (last .)).tolerations }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes labels. --set reads true as a boolean, and a label's value is text. */}}
{{- define "gpuslice.nodeSelector" -}}
nodeSelector:
  {{- range $name, $value := merge (deepCopy .) (dict "kubernetes.io/os" "linux") }}
  {{ quote $name }}: {{ quote $value }}
  {{- end }}
{{- end }}

{{/* Takes (list . COMPONENT). */}}
{{- define "gpuslice.apart" -}}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "gpuslice.selector" . | nindent 14 }}
{{- end }}

{{- define "gpuslice.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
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

{{/* Takes (list . COMPONENT). */}}
{{- define "gpuslice.disruptionBudget" -}}
{{- if gt (int (get (first .).Values (last .)).replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gpuslice.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gpuslice.selector" . | nindent 6 }}
{{- end }}
{{- end }}
