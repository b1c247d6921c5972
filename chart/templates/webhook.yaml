{{- if include "gpuslice.hasWebhook" . }}
{{- $it := list . "webhook" }}
{{- $name := include "gpuslice.name" $it }}
{{- $webhook := .Values.webhook }}
{{- $routedFrom := concat (list "default-scheduler") (ternary (list "hami-scheduler") (list) (has "hami" .Values.spellings)) $webhook.routeFrom }}
apiVersion: v1
kind: Service
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "gpuslice.selector" $it | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
# Apart from the scheduler, so that GPU pods can still be created, and wait, while that is down.
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
spec:
  replicas: {{ $webhook.replicas }}
  {{- include "gpuslice.deploymentStrategy" $it | nindent 2 }}
  selector:
    matchLabels: {{- include "gpuslice.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "gpuslice.podMetadata" (list . dict "webhook") | nindent 6 }}
    spec:
      {{- include "gpuslice.podBasics" $it | nindent 6 }}
      {{- include "gpuslice.nodes" (dict "root" . "component" "webhook" "selector" $webhook.nodeSelector "apart" true) | nindent 6 }}
      hostNetwork: {{ $webhook.hostNetwork }}
      containers:
        - name: webhook
          {{- include "gpuslice.image" . | nindent 10 }}
          command:
            - gpuslice-scheduler
            - --webhook-only
            - --webhook-address=$(POD_IP)
            - --webhook-port={{ $webhook.port }}
            - --health-address=$(POD_IP)
            - --health-port={{ add1 $webhook.port }}
            - --shutdown-delay=5
            - --spellings={{ .Values.spellings | default (list "gpuslice") | join "," }}
            {{- if not (include "gpuslice.isDropIn" .) }}
            - --route-to={{ .Values.scheduler.name }}
            - --route-from={{ join "," $routedFrom }}
            {{- if .Values.scheduler.routeOtherPods }}
            - --route-others-to={{ include "gpuslice.othersScheduler" . }}
            {{- end }}
            {{- else if has "hami" .Values.spellings }}
            - --route-to=default-scheduler
            - --route-from=hami-scheduler
            {{- end }}
            {{- if include "gpuslice.hasDra" . }}
            - --dra=true
            - --convert-pods={{ dig "dra" "convertPods" false .Values.AsMap }}
            {{- end }}
            {{- if include "gpuslice.hasMigNames" . }}
            - --mig-resource-names=true
            {{- end }}
            {{- with .Values.runtimeClassName }}
            - --runtime-class={{ . }}
            {{- end }}
            {{- with dig "hami" "defaultMemory" 0 .Values.AsMap }}
            - --hami-default-memory={{ . }}
            {{- end }}
            {{- with dig "hami" "defaultCores" 0 .Values.AsMap }}
            - --hami-default-cores={{ . }}
            {{- end }}
            {{- if $webhook.certManager.enabled }}
            - --webhook-cert=/etc/gpuslice/tls.crt
            - --webhook-key=/etc/gpuslice/tls.key
            {{- else }}
            - --webhook-secret={{ .Release.Namespace }}/{{ $name }}
            {{- end }}
          env: {{- include "gpuslice.env" . | nindent 12 }}
          ports:
            - {name: https, containerPort: {{ $webhook.port }}}
            - {name: metrics, containerPort: {{ add1 $webhook.port }}}
          {{- include "gpuslice.probes" (dict "port" (add1 $webhook.port)) | nindent 10 }}
          resources: {{ toJson $webhook.resources }}
          {{- include "gpuslice.unprivileged" . | nindent 10 }}
      {{- if $webhook.certManager.enabled }}
          volumeMounts:
            - {name: certificate, mountPath: /etc/gpuslice, readOnly: true}
      volumes:
        - {name: certificate, secret: {secretName: {{ $name }}-tls}}
      {{- end }}
{{- include "gpuslice.disruptionBudget" $it }}
{{- end }}
