{{- /* Takes root, account, kind, suffix and space, and either the rules of a new role or the name of a built-in one. */}}
{{- define "gpuslice.grant" }}
{{- $name := print (include "gpuslice.fullname" .root) ":" .suffix }}
{{- $metadata := dict "name" $name "labels" (include "gpuslice.labels" (list .root .account) | fromYaml) }}
{{- with .space }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $.kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range . }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .builtIn | default $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "gpuslice.name" (list .root .account) }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

{{- range compact (list "agent" "scheduler" (and (include "gpuslice.hasWebhook" .) "webhook")) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "gpuslice.metadata" (list $ .) | nindent 2 }}
{{- end }}

{{- $countsInMiB := or (eq .Values.memoryUnit "MiB") (has "volcano" .Values.spellings) (has "volcano-vgpu" .Values.spellings) }}
{{- range splitList "\n---\n" (.Files.Get "files/roles.yaml") }}
{{- $role := fromYaml . }}
{{- $account := trimPrefix "gpuslice-" $role.metadata.name }}
{{- $rules := list }}
{{- range $role.rules }}
{{- $isNeedless := or (and (has "nodes/metrics" .resources) (not $countsInMiB)) (and (has "resource.k8s.io" .apiGroups) (not (include "gpuslice.hasDra" $))) }}
{{- if not $isNeedless }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
{{- include "gpuslice.grant" (dict "root" $ "account" $account "suffix" $account "kind" $role.kind "space" $role.metadata.namespace "rules" $rules) }}
{{- end }}

{{- if not (include "gpuslice.isDropIn" .) }}
{{- /* The cluster's own roles follow what each version of kube-scheduler watches. They let it create any Lease. */}}
{{- $scheduler := dict "root" . "account" "scheduler" }}
{{- range list "kube-scheduler" "volume-scheduler" }}
{{- include "gpuslice.grant" (merge (dict "kind" "ClusterRole" "suffix" . "builtIn" (print "system:" .)) $scheduler) }}
{{- end }}
{{- include "gpuslice.grant" (merge (dict "kind" "Role" "suffix" "authentication-reader" "space" "kube-system" "builtIn" "extension-apiserver-authentication-reader") $scheduler) }}
{{- $lease := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "resourceNames" (list (include "gpuslice.name" (list . "scheduler"))) "verbs" (list "get" "update") }}
{{- include "gpuslice.grant" (merge (dict "kind" "Role" "suffix" "lease" "space" .Release.Namespace "rules" (list $lease)) $scheduler) }}
{{- end }}

{{- if include "gpuslice.hasAutoscaling" . }}
{{- range splitList "\n---\n" (.Files.Get "files/autoscaling-roles.yaml") }}
{{- $role := fromYaml . }}
{{- $space := ternary $.Release.Namespace "" (eq $role.kind "Role") }}
{{- include "gpuslice.grant" (dict "root" $ "account" "scheduler" "suffix" "autoscaling" "kind" $role.kind "space" $space "rules" $role.rules) }}
{{- end }}
{{- end }}

{{- if and (include "gpuslice.isDropIn" .) (include "gpuslice.needsLease" .) }}
{{- $lease := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "resourceNames" (list "kube-scheduler") "verbs" (list "get") }}
{{- include "gpuslice.grant" (dict "root" . "account" "scheduler" "kind" "Role" "suffix" "lease" "space" "kube-system" "rules" (list $lease)) }}
{{- end }}

{{- if include "gpuslice.hasWebhook" . }}
{{- $webhook := dict "root" . "account" "webhook" "suffix" "webhook" }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "nodes" "resourcequotas" "namespaces") "verbs" (list "list" "watch")) }}
{{- if include "gpuslice.hasDra" . }}
{{- $rules = append $rules (dict "apiGroups" (list "resource.k8s.io") "resources" (list "resourceclaims" "resourceclaimtemplates") "verbs" (list "get")) }}
{{- end }}
{{- if not .Values.webhook.certManager.enabled }}
{{- $own := dict "resourceNames" (list (include "gpuslice.name" (list . "webhook"))) "verbs" (list "get" "patch") }}
{{- $rules = append $rules (merge (dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "mutatingwebhookconfigurations")) $own) }}
{{- $secret := merge (dict "apiGroups" (list "") "resources" (list "secrets")) $own }}
{{- include "gpuslice.grant" (merge (dict "kind" "Role" "space" .Release.Namespace "rules" (list $secret)) $webhook) }}
{{- end }}
{{- include "gpuslice.grant" (merge (dict "kind" "ClusterRole" "rules" $rules) $webhook) }}
{{- end }}

{{- if .Values.openShift }}
{{- /* Every account may use restricted-v2, which allows neither the host's folders nor its network. */}}
{{- $constraints := dict "agent" "privileged" }}
{{- if include "gpuslice.isDropIn" . }}{{ $_ := set $constraints "scheduler" "hostnetwork-v2" }}{{ end }}
{{- if and (include "gpuslice.hasWebhook" .) .Values.webhook.hostNetwork }}{{ $_ := set $constraints "webhook" "hostnetwork-v2" }}{{ end }}
{{- range $account, $constraint := $constraints }}
{{- $use := dict "apiGroups" (list "security.openshift.io") "resources" (list "securitycontextconstraints") "resourceNames" (list $constraint) "verbs" (list "use") }}
{{- include "gpuslice.grant" (dict "root" $ "account" $account "suffix" (print $account "-scc") "kind" "Role" "space" $.Release.Namespace "rules" (list $use)) }}
{{- end }}
{{- end }}
