{{- if include "gpuslice.isDropIn" . }}
{{- $it := list . "scheduler" }}
{{- $address := ternary "::" "127.0.0.1" .Values.dropIn.listenOnAllAddresses }}
{{- $flags := list (print "--address=" $address) (print "--port=" .Values.dropIn.port) }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
spec:
  {{- with .Values.scheduler.updateStrategy }}
  updateStrategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels: {{- include "gpuslice.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "gpuslice.podMetadata" (list . dict "scheduler") | nindent 6 }}
    spec:
      {{- include "gpuslice.podBasics" $it | nindent 6 }}
      {{- $controlPlane := list }}
      {{- if not .Values.scheduler.nodeSelector }}
      {{- range list "control-plane" "master" }}
      {{- $hasRole := dict "key" (print "node-role.kubernetes.io/" .) "operator" "Exists" }}
      {{- $controlPlane = append $controlPlane (dict "matchExpressions" (list $hasRole)) }}
      {{- end }}
      {{- end }}
      {{- include "gpuslice.nodes" (dict "root" . "component" "scheduler" "selector" .Values.scheduler.nodeSelector "terms" $controlPlane) | nindent 6 }}
      hostNetwork: true # kube-scheduler calls the node's own loopback.
      containers:
        {{- include "gpuslice.extenderContainer" (list . $flags (dict "host" "127.0.0.1" "port" .Values.dropIn.port)) | nindent 8 }}
{{- end }}
