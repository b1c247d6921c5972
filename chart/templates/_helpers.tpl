{{/*
A template that stands for a condition renders "true" or nothing.
An upgrade with --reuse-values lacks the values that are newer than the release, so the templates give those defaults.
*/}}

{{/* The cluster's version as v1.2.3, without a suffix such as -eks-1234 or +k3s1. */}}
{{- define "gpuslice.kubeVersion" -}}
{{- $version := semver .Capabilities.KubeVersion.Version -}}
v{{ $version.Major }}.{{ $version.Minor }}.{{ $version.Patch }}
{{- end }}

{{/*
The same, as a version that Kubernetes has released. AKS numbers its long-term patches from 100, once Kubernetes has
ended that minor version, and by then a minor version has had more than 10 patches.
*/}}
{{- define "gpuslice.upstreamVersion" -}}
{{- regexReplaceAll "[.][0-9]{3,}$" (include "gpuslice.kubeVersion" .) ".10" }}
{{- end }}

{{/* Takes (list . "1.28"). */}}
{{- define "gpuslice.kubeAtLeast" -}}
{{- if semverCompare (print ">=" (last .)) (include "gpuslice.kubeVersion" (first .)) }}true{{ end }}
{{- end }}

{{- define "gpuslice.isDropIn" -}}
{{- if eq .Values.mode "drop-in" }}true{{ end }}
{{- end }}

{{/* Older API servers drop matchConditions, and would make every pod depend on the webhook. */}}
{{- define "gpuslice.hasWebhook" -}}
{{- if .Values.webhook.enabled }}{{ include "gpuslice.kubeAtLeast" (list . "1.28") }}{{ end }}
{{- end }}

{{- define "gpuslice.hasDra" -}}
{{- if dig "dra" "enabled" false .Values.AsMap }}true{{ end }}
{{- end }}

{{- define "gpuslice.hasMigNames" -}}
{{- if dig "mig" "resourceNames" false .Values.AsMap }}true{{ end }}
{{- end }}

{{- define "gpuslice.hasAutoscaling" -}}
{{- if dig "autoscaling" "enabled" false .Values.AsMap }}true{{ end }}
{{- end }}

{{/* Whether the extender acts on pods that kube-scheduler has not asked it about, and so must know who leads. */}}
{{- define "gpuslice.needsLease" -}}
{{- or (include "gpuslice.hasDra" .) (include "gpuslice.hasAutoscaling" .) }}
{{- end }}

{{/* Takes on, off or another word. YAML reads a bare on or off as a boolean. */}}
{{- define "gpuslice.word" -}}
{{- if kindIs "bool" . }}{{ ternary "on" "off" . }}{{ else }}{{ . | default "" }}{{ end }}
{{- end }}

{{/* What every object's name starts with. */}}
{{- define "gpuslice.fullname" }}{{ .Values.fullnameOverride | default .Release.Name }}{{ end }}

{{/* Takes labels or annotations. --set reads true as a boolean and 1 as a number, and these are text. */}}
{{- define "gpuslice.asText" -}}
{{- $text := dict }}
{{- range $name, $value := . }}{{ $_ := set $text $name (ternary $value (toJson $value) (kindIs "string" $value)) }}{{ end }}
{{- toYaml $text }}
{{- end }}

{{/* The rest take (list . COMPONENT). */}}
{{- define "gpuslice.name" -}}
{{ include "gpuslice.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "gpuslice.selector" -}}
app.kubernetes.io/name: gpuslice
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The selectors and the kubectl plugin rely on these, so checks.yaml refuses a user's label of the same name. */}}
{{- define "gpuslice.ownLabels" -}}
{{ include "gpuslice.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{/* It also takes (list . MORE_LABELS COMPONENT). Those win over commonLabels. */}}
{{- define "gpuslice.labels" -}}
{{- $labels := dict }}
{{- $more := ternary (index . 1) dict (eq (len .) 3) }}
{{- range list (first .).Values.commonLabels $more (include "gpuslice.ownLabels" . | fromYaml) }}
{{- range $name, $value := . }}{{ $_ := set $labels $name $value }}{{ end }}
{{- end }}
{{- include "gpuslice.asText" $labels }}
{{- end }}

{{/* It takes the same. */}}
{{- define "gpuslice.metadata" -}}
name: {{ include "gpuslice.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "gpuslice.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list . COMPONENT), and puts the admission policy of that name in force. */}}
{{- define "gpuslice.denyByPolicy" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "gpuslice.name" . }}
  labels: {{- include "gpuslice.labels" . | nindent 4 }}
spec:
  policyName: {{ include "gpuslice.name" . }}
  validationActions: [Deny]
{{- end }}
