{{- if and (dig "confineAgents" true .Values.AsMap) (include "gpuslice.kubeAtLeast" (list . "1.30")) }}
{{- $it := list . "agent" }}
# RBAC cannot tie a role to one node. A pod's token names its node, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "gpuslice.name" $it }}
  labels: {{- include "gpuslice.labels" $it | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, nodes/status], operations: [UPDATE]}
      {{- if include "gpuslice.hasDra" . }}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceslices], operations: [CREATE, UPDATE]}
      {{- end }}
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "gpuslice.name" $it }}'
  variables:
    - name: own
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    - name: target
      expression: "request.resource.resource == 'nodes' ? oldObject.metadata.name : (oldObject == null ? object : oldObject).spec.?nodeName.orValue('')"
  validations:
    - expression: variables.own != ''
      message: this token of gpuslice-agent names no node; turn the feature ServiceAccountTokenPodNodeInfo on, or set the chart's confineAgents to false
    - expression: variables.own == variables.target
      messageExpression: "'the gpuslice-agent of ' + variables.own + ' may change only that node and its pods'"
{{- include "gpuslice.denyByPolicy" $it }}
{{- end }}
