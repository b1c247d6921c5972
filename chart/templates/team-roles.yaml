{{- /* Nobody has these roles until an operator binds them. docs/tasks/teams.md has the commands. */}}
{{- $name := include "gpuslice.fullname" . }}
{{- $labels := include "gpuslice.labels" (list . "team") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:team
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods, resourcequotas, events], verbs: [get, list]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:team-cards
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}:team-usage
  namespace: {{ quote .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
