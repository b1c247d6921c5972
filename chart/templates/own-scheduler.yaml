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
  {{- include "gpuslice.deploymentStrategy" $it | nindent 2 }}
  selector:
    matchLabels: {{- include "gpuslice.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- $checksum := dict "checksum/config" (include "gpuslice.schedulerConfig" . | sha256sum) }}
      {{- include "gpuslice.podMetadata" (list . $checksum "scheduler") | nindent 6 }}
    spec:
      {{- include "gpuslice.podBasics" $it | nindent 6 }}
      {{- include "gpuslice.nodes" (dict "root" . "component" "scheduler" "selector" .Values.scheduler.nodeSelector "apart" true) | nindent 6 }}
      containers:
        # It listens on the pod's loopback, so only its probes and metrics can be reached from outside.
        {{- include "gpuslice.extenderContainer" (list . (list) (dict "port" 32765)) | nindent 8 }}
        - name: kube-scheduler
          {{- /* Helm knows of kinds only from a cluster. Without one, it takes the version that it was built for. */}}
          {{- if not (.Capabilities.APIVersions.Has "apps/v1/Deployment") }}
          # Rendered without a cluster, for Kubernetes {{ include "gpuslice.kubeVersion" . }}. For another version, give helm --kube-version.
          {{- end }}
          image: {{ include "gpuslice.imageName" (list .Values.kubeScheduler.image (include "gpuslice.upstreamVersion" .)) }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - kube-scheduler
            - --config=/etc/gpuslice/config.yaml
            {{- if and (include "gpuslice.hasDra" .) (not (include "gpuslice.kubeAtLeast" (list . "1.36"))) }}
            - --feature-gates=DRAConsumableCapacity=true
            {{- end }}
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
