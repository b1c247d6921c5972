{{- /* Refuses what the schema cannot: values that do not fit each other or the cluster. */}}
{{- $version := include "gpuslice.kubeVersion" . }}
{{- if not (include "gpuslice.kubeAtLeast" (list . "1.23")) }}
{{- fail (print "gpuslice needs Kubernetes 1.23 or later, and this is " $version "; upgrade the cluster") }}
{{- end }}
{{- if and .Values.webhook.enabled (not (include "gpuslice.hasWebhook" .)) (not (include "gpuslice.isDropIn" .)) }}
{{- fail (print "the webhook that routes GPU pods needs Kubernetes 1.28 or later, and this is " $version "; set mode=drop-in, or set webhook.enabled=false and give GPU pods schedulerName: " .Values.scheduler.name) }}
{{- end }}
{{- if eq .Values.scheduler.name "default-scheduler" }}
{{- fail "scheduler.name would make two schedulers place the same pods; choose another, or set mode=drop-in" }}
{{- end }}
{{- if and (eq .Values.agent.deviceListStrategy "device-nodes") (not .Values.driverRoot) }}
{{- fail "device-nodes mounts the driver's folder into containers; set driverRoot, which on GKE is /home/kubernetes/bin/nvidia" }}
{{- end }}
{{- if and .Values.webhook.hostNetwork (eq (int .Values.webhook.port) 10250) }}
{{- fail "with webhook.hostNetwork, port 10250 is the kubelet's; set webhook.port to a free one, such as 9443" }}
{{- end }}
{{- $bindPort := ternary (int .Values.dropIn.port | toString) "32766" (eq .Values.mode "drop-in") }}
{{- $ports := without (list $bindPort (include "gpuslice.statusPort" .) (include "gpuslice.metricsPort" .)) "0" }}
{{- if ne (len $ports) (len (uniq $ports)) }}
{{- fail (print "the extender's ports for bind, the status page and metrics must differ, and are " (join ", " $ports) "; change statusPage.port or dropIn.metricsPort") }}
{{- end }}
{{- if and .Values.scheduler.routeOtherPods (or (include "gpuslice.isDropIn" .) (not .Values.webhook.enabled)) }}
{{- fail "scheduler.routeOtherPods needs the chart's scheduler and its webhook; set mode=own-scheduler and webhook.enabled=true, or turn it off" }}
{{- end }}
