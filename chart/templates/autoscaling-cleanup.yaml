{{- /*
The scheduler loses its right to nodes when autoscaling is turned off, and is gone after an uninstall. This hook then
removes the placeholders and the guards, with rights that last only as long as it runs.
*/}}
{{- $when := "" }}
{{- if include "gpuslice.hasAutoscaling" . }}
{{- $when = "post-delete" }}
{{- else if and .Release.IsUpgrade (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (print (include "gpuslice.fullname" .) ":autoscaling")) }}
{{- $when = "post-upgrade,post-delete" }}
{{- end }}
{{- if $when }}
{{- $it := list . "cleanup" }}
{{- $name := include "gpuslice.name" $it }}
{{- $hook := dict "helm.sh/hook" $when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $rules := dict "ClusterRole" (list (dict "apiGroups" (list "") "resources" (list "nodes" "pods") "verbs" (list "list" "patch"))) }}
{{- $_ := set $rules "Role" (list (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "delete"))) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
  annotations: {{ toJson $hook }}
{{- range $kind, $list := $rules }}
{{- $metadata := set (include "gpuslice.metadata" $it | fromYaml) "annotations" $hook }}
{{- if eq $kind "ClusterRole" }}{{ $_ := unset $metadata "namespace" }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{ toJson $list }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
  annotations: {{ toJson (set (deepCopy $hook) "helm.sh/hook-weight" "1") }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "gpuslice.labels" $it | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      tolerations: {{ toJson .Values.scheduler.tolerations }}
      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [
        {key: kubernetes.io/arch, operator: In, values: {{ toJson (.Values.image.architectures | default (list "amd64")) }}}]}]}}}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: cleanup
          {{- include "gpuslice.image" . | nindent 10 }}
          command: [gpuslice-scheduler, --remove-autoscaling-leftovers]
          env: {{- include "gpuslice.env" . | nindent 12 }}
          resources: {{ toJson .Values.scheduler.resources }}
          {{- include "gpuslice.unprivileged" . | nindent 10 }}
{{- end }}
