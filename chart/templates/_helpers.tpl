{{/* A template that stands for a condition renders "true" or nothing. */}}

{{/* The cluster's version as v1.2.3, without a suffix such as -eks-1234 or +k3s1. */}}
{{- define "gpuslice.kubeVersion" -}}
{{- $version := semver .Capabilities.KubeVersion.Version -}}
v{{ $version.Major }}.{{ $version.Minor }}.{{ $version.Patch }}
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

{{/* The rest take (list . COMPONENT). */}}
{{- define "gpuslice.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "gpuslice.selector" -}}
app.kubernetes.io/name: gpuslice
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "gpuslice.labels" -}}
{{ include "gpuslice.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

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
