{{- /* Takes (list . NAME ROUTE), or one word for both. The route skipped-pods gets the namespaces that the others skip. */}}
{{- define "gpuslice.hook" -}}
{{- $root := first . -}}
- name: {{ index . 1 }}.gpuslice.io
  clientConfig:
    service: {name: {{ include "gpuslice.name" (list $root "webhook") }}, namespace: {{ quote $root.Release.Namespace }}, path: /{{ last . }}}
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: {{ ternary "In" "NotIn" (eq (last .) "skipped-pods") }}
        values: {{ prepend $root.Values.webhook.excludeNamespaces $root.Release.Namespace | uniq | toJson }}
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded # Another webhook may add a container.
{{- end }}

{{- if include "gpuslice.hasWebhook" . }}
{{- $it := list . "webhook" }}
{{- $newPods := `{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}` }}
{{- $debugging := `{apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}` }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "gpuslice.name" $it }}
  labels: {{- include "gpuslice.labels" $it | nindent 4 }}
  {{- $annotations := deepCopy (.Values.webhook.annotations | default dict) }}
  {{- if .Values.webhook.certManager.enabled }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (print .Release.Namespace "/" (include "gpuslice.name" $it)) }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{- include "gpuslice.asText" . | nindent 4 }}
  {{- end }}
webhooks:
  {{- include "gpuslice.hook" (list . "gpu-pods") | nindent 2 }}
    rules: [{{ $newPods }}]
    # A GPU pod that passed unprepared would go to the wrong scheduler, or start with no card.
    failurePolicy: Fail
    {{- include "gpuslice.matchPods" (list "asks-for-a-gpu" (include "gpuslice.cel.asksForGpu" .)) | nindent 4 }}
  # What gpu-pods does not see, but may need a warning. No pod or workload depends on it.
  {{- include "gpuslice.hook" (list . "gpu-mentions" "gpu-pods") | nindent 2 }}
    rules:
      - {{ $newPods }}
      - {{ $debugging }}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "gpuslice.matchPods" (list "mentions-a-gpu" (include "gpuslice.cel.isUnseen" .)) | nindent 4 }}
  {{- if include "gpuslice.hasDra" . }}
  # Only the webhook can tell whose devices a claim is for, and other drivers' pods must not depend on it.
  {{- include "gpuslice.hook" (list . "claims" "gpu-pods") | nindent 2 }}
    rules: [{{ $newPods }}]
    failurePolicy: Ignore
    timeoutSeconds: 5
    {{- include "gpuslice.matchPods" (list "has-claims" "has(pod.spec.resourceClaims) && size(pod.spec.resourceClaims) > 0") | nindent 4 }}
  {{- end }}
  {{- include "gpuslice.hook" (list . "skipped-pods") | nindent 2 }}
    rules: [{{ $newPods }}]
    failurePolicy: Fail
    {{- include "gpuslice.matchPods" (list "may-get-no-card" (include "gpuslice.cel.isUnprepared" .)) | nindent 4 }}
  {{- if .Values.scheduler.routeOtherPods }}
  {{- include "gpuslice.hook" (list . "other-pods") | nindent 2 }}
    rules: [{{ $newPods }}]
    failurePolicy: Ignore
    timeoutSeconds: 2
  {{- end }}
  {{- if .Values.webhook.hideCards }}
  {{- include "gpuslice.hook" (list . "hide-cards") | nindent 2 }}
    rules: [{{ $newPods }}, {{ $debugging }}]
    failurePolicy: Ignore
    timeoutSeconds: 2
  {{- end }}
{{- end }}
