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
{{- $labels := dict "commonLabels" .Values.commonLabels "metrics.labels" (.Values.metrics | default dict).labels }}
{{- range list "agent" "scheduler" "webhook" }}{{ $_ := set $labels (print . ".podLabels") (get $.Values .).podLabels }}{{ end }}
{{- range $value, $given := $labels }}
{{- range $name, $_ := include "gpuslice.ownLabels" (list $ "any") | fromYaml }}
{{- if hasKey ($given | default dict) $name }}
{{- fail (print $value " has the label " $name ", which the chart sets for its selectors and the kubectl plugin; remove it, or use another label") }}
{{- end }}
{{- end }}
{{- end }}
{{- if hasKey (.Values.scheduler.podAnnotations | default dict) "checksum/config" }}
{{- fail "scheduler.podAnnotations has checksum/config, by which the chart restarts the scheduler when its configuration changes; use another annotation" }}
{{- end }}
{{- if and .Values.webhook.certManager.enabled (hasKey (.Values.webhook.annotations | default dict) "cert-manager.io/inject-ca-from") }}
{{- fail "webhook.annotations has cert-manager.io/inject-ca-from, which webhook.certManager.enabled sets; remove it" }}
{{- end }}
{{- range list "scheduler" "webhook" }}
{{- if eq (len (pick ((get $.Values .).podDisruptionBudget | default dict) "minAvailable" "maxUnavailable")) 2 }}
{{- fail (print . ".podDisruptionBudget has both minAvailable and maxUnavailable; keep one") }}
{{- end }}
{{- end }}
{{- $daemonSets := list "agent" }}
{{- if include "gpuslice.isDropIn" . }}
{{- $daemonSets = append $daemonSets "scheduler" }}
{{- if dig "enabled" .Values.scheduler.podDisruptionBudget (.Values.scheduler.podDisruptionBudget | default dict) }}
{{- fail "with mode=drop-in the scheduler is a DaemonSet, whose pods no drain evicts; remove scheduler.podDisruptionBudget" }}
{{- end }}
{{- end }}
{{- range list "agent" "scheduler" "webhook" }}
{{- $strategy := (get $.Values .).updateStrategy | default dict }}
{{- if not (has . $daemonSets) }}
{{- if eq (toString $strategy.type) "OnDelete" }}
{{- fail (printf "the %[1]s is a Deployment; give %[1]s.updateStrategy the type RollingUpdate or Recreate" .) }}
{{- end }}
{{- else if or (eq (toString $strategy.type) "Recreate") (not (has (dig "rollingUpdate" "maxSurge" 0 $strategy | toString) (list "0" "0%"))) }}
{{- fail (printf "the %[1]s is a DaemonSet of which a node can run only one pod at a time; give %[1]s.updateStrategy the type OnDelete, or RollingUpdate without maxSurge" .) }}
{{- end }}
{{- end }}
{{- if and (.Values.hami | default dict | values | compact) (not (and (has "hami" .Values.spellings) (include "gpuslice.hasWebhook" .))) }}
{{- fail "the webhook applies hami.defaultMemory and hami.defaultCores to pods in HAMi's spelling; add hami to spellings and turn the webhook on, or set both to 0" }}
{{- end }}
{{- if and (include "gpuslice.hasDra" .) (not (include "gpuslice.kubeAtLeast" (list . "1.34"))) }}
{{- fail (print "dra.enabled needs Kubernetes 1.34 or later, and this is " $version "; upgrade the cluster, and before 1.36 turn on the feature gate DRAConsumableCapacity") }}
{{- end }}
{{- if and (include "gpuslice.hasDra" .) (.Capabilities.APIVersions.Has "apps/v1/Deployment") (not (.Capabilities.APIVersions.Has "resource.k8s.io/v1")) }}
{{- fail "dra.enabled needs the API resource.k8s.io/v1, which this cluster has turned off; give kube-apiserver --runtime-config=resource.k8s.io/v1=true and the feature gates DynamicResourceAllocation and DRAConsumableCapacity" }}
{{- end }}
{{- if and (dig "dra" "convertPods" false .Values.AsMap) (not (and (include "gpuslice.hasDra" .) (include "gpuslice.hasWebhook" .))) }}
{{- fail "dra.convertPods needs dra.enabled and the webhook; turn both on, or turn it off" }}
{{- end }}
{{- $mig := dig "mig" dict .Values.AsMap }}
{{- if and (join "," (dig "onDemand" "" $mig)) (not $mig.enabled) }}
{{- fail "mig.onDemand needs mig.enabled=true, which gives the agent the privilege to create MIG instances" }}
{{- end }}
{{- if and $mig.resourceNames (not .Values.webhook.enabled) }}
{{- fail "mig.resourceNames needs webhook.enabled=true, because the webhook translates those names" }}
{{- end }}
{{- if and .Values.simulateLinks (not .Values.simulate) }}
{{- fail "simulateLinks needs simulated cards; set simulate too" }}
{{- end }}
