{{- if and .Values.protectRecords (include "gpuslice.kubeAtLeast" (list . "1.30")) }}
{{- $it := list . "records" }}
{{- $accounts := list }}
{{- range list "agent" "scheduler" }}
{{- $accounts = append $accounts (print "system:serviceaccount:" $.Release.Namespace ":" (include "gpuslice.name" (list $ .))) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "gpuslice.name" $it }}
  labels: {{- include "gpuslice.labels" $it | nindent 4 }}
spec:
  failurePolicy: Ignore # It sees every pod and node, and the agent restores a record anyway.
  matchConstraints:
    resourceRules:
      # A record in a new pod has the wrong UID, and is void.
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status, nodes, nodes/status], operations: [UPDATE]}
  matchConditions:
    - name: not-gpuslice
      expression: {{ print "!(request.userInfo.username in " (toJson $accounts) ")" | quote }}
  variables:
    - {name: isNode, expression: "request.resource.resource == 'nodes'"}
    - name: keys
      expression: "variables.isNode ? ['gpuslice.io/cards'] : ['gpuslice.io/placement', 'gpuslice.io/resize-booking']"
    {{- range $name, $object := dict "before" "oldObject" "after" "object" }}
    - {name: {{ $name }}, expression: "has({{ $object }}.metadata.annotations) ? {{ $object }}.metadata.annotations : {}"}
    {{- end }}
    # A node's record may be removed, for a node that leaves gpuslice.
    - name: changed
      expression: >-
        variables.keys.filter(key, key in variables.after
        ? !(key in variables.before) || variables.after[key] != variables.before[key]
        : key in variables.before && !variables.isNode)
  validations:
    - expression: size(variables.changed) == 0
      messageExpression: "'only gpuslice may change the annotation ' + variables.changed[0] + '; leave it as it is'"
{{- include "gpuslice.denyByPolicy" $it }}
{{- end }}
