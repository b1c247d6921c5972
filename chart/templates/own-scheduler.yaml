{{- if not (include "gpuslice.isDropIn" .) }}
{{- $it := list . "scheduler" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
data:
  config.yaml: |
    {{- include "gpuslice.schedulerConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels: {{- include "gpuslice.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpuslice.labels" $it | nindent 8 }}
      annotations:
        checksum/config: {{ include "gpuslice.schedulerConfig" . | sha256sum | quote }}
    spec:
      {{- include "gpuslice.podBasics" $it | nindent 6 }}
      {{- include "gpuslice.nodeSelector" .Values.scheduler.nodeSelector | nindent 6 }}
      {{- include "gpuslice.apart" $it | nindent 6 }}
      containers:
        # It listens on the pod's loopback, so only its probes and metrics can be reached from outside.
        {{- include "gpuslice.extenderContainer" (list . (list) (dict "port" 32765)) | nindent 8 }}
        - name: kube-scheduler
          image: {{ include "gpuslice.imageName" (list .Values.kubeScheduler.image (include "gpuslice.kubeVersion" .)) }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [kube-scheduler, --config=/etc/gpuslice/config.yaml]
          env: {{ toJson .Values.extraEnv }}
          livenessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            timeoutSeconds: 15
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            timeoutSeconds: 15
            periodSeconds: 2
          resources: {{ toJson .Values.kubeScheduler.resources }}
          {{- include "gpuslice.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/gpuslice, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ include "gpuslice.name" $it }}}}
{{- include "gpuslice.disruptionBudget" $it }}
{{- end }}
