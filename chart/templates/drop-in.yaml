{{- if include "gpuslice.isDropIn" . }}
{{- $it := list . "scheduler" }}
{{- $address := ternary "::" "127.0.0.1" .Values.dropIn.listenOnAllAddresses }}
{{- $flags := list (print "--address=" $address) (print "--port=" .Values.dropIn.port) }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "gpuslice.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpuslice.labels" $it | nindent 8 }}
    spec:
      {{- include "gpuslice.podBasics" $it | nindent 6 }}
      {{- include "gpuslice.nodeSelector" .Values.scheduler.nodeSelector | nindent 6 }}
      {{- if not .Values.scheduler.nodeSelector }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
              - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
      {{- end }}
      hostNetwork: true # kube-scheduler calls the node's own loopback.
      containers:
        {{- include "gpuslice.extenderContainer" (list . $flags (dict "host" "127.0.0.1" "port" .Values.dropIn.port)) | nindent 8 }}
{{- end }}
