{{- /* Takes (list . ROUTE). */}}
{{- define "gpuslice.hook" -}}
{{- $root := first . -}}
- name: {{ last . }}.gpuslice.io
  clientConfig:
    service: {name: {{ include "gpuslice.name" (list $root "webhook") }}, namespace: {{ quote $root.Release.Namespace }}, path: /{{ last . }}}
  rules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values: {{ prepend $root.Values.webhook.excludeNamespaces $root.Release.Namespace | uniq | toJson }}
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded # Another webhook may add a container.
{{- end }}

{{- if include "gpuslice.hasWebhook" . }}
{{- $it := list . "webhook" }}
{{- $bySpelling := dict
  "aliyun" (list "aliyun.com/gpu-mem")
  "volcano" (list "volcano.sh/gpu-memory" "volcano.sh/gpu-number")
  "volcano-vgpu" (list "volcano.sh/vgpu-number" "volcano.sh/vgpu-memory" "volcano.sh/vgpu-memory-percentage")
  "hami" (list "nvidia.com/gpu" "nvidia.com/gpumem" "nvidia.com/gpumem-percentage" "nvidia.com/gpucores") }}
{{- $resources := list "gpuslice.io/gpus" "gpuslice.io/memory" "gpuslice.io/compute" }}
{{- range .Values.spellings }}{{ $resources = concat $resources (get $bySpelling .) }}{{ end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "gpuslice.name" $it }}
  labels: {{- include "gpuslice.labels" $it | nindent 4 }}
  {{- if .Values.webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "gpuslice.name" $it }}
  {{- end }}
webhooks:
  {{- include "gpuslice.hook" (list . "gpu-pods") | nindent 2 }}
    # A GPU pod that passed unprepared would go to the wrong scheduler, or start with no card.
    failurePolicy: Fail
    matchConditions:
      - name: asks-for-a-gpu
        expression: >-
          ((has(object.spec.containers) ? object.spec.containers : []) +
          (has(object.spec.initContainers) ? object.spec.initContainers : [])).exists(c,
          has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(name,
          name in {{ toJson $resources }} && c.resources.limits[name] != "0"))
  {{- if .Values.scheduler.routeOtherPods }}
  {{- include "gpuslice.hook" (list . "other-pods") | nindent 2 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
  {{- end }}
  {{- if .Values.webhook.hideCards }}
  {{- include "gpuslice.hook" (list . "hide-cards") | nindent 2 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
  {{- end }}
{{- end }}
