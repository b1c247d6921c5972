{{- if include "gpuslice.statusIsOpen" . }}
apiVersion: v1
kind: Service
metadata: {{- include "gpuslice.metadata" (list . "status") | nindent 2 }}
spec:
  selector: {{- include "gpuslice.selector" (list . "scheduler") | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: {{ include "gpuslice.statusPort" . }}}
{{- end }}
