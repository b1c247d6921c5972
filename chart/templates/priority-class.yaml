{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "gpuslice.fullname" . | quote }}
  labels: {{- include "gpuslice.labels" (list . "priority") | nindent 4 }}
value: 1000000000
description: For gpuslice's scheduler and webhook.
---
{{- /* The agent is system-node-critical, or a kubelet that is short of disk would evict it and keep it out. GKE admits
that class outside kube-system only in a namespace that has a quota for it. */}}
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "gpuslice.metadata" (list . "agent") | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
{{- end }}
