{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "gpuslice.labels" (list . "priority") | nindent 4 }}
value: 1000000000
description: For gpuslice's own pods. The system's classes would need a quota outside kube-system on GKE.
{{- end }}
