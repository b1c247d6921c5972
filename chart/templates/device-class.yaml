{{- if include "gpuslice.hasDra" . }}
{{- $class := .Files.Get "files/device-class.yaml" | fromYaml }}
{{- $_ := set $class.metadata "labels" (include "gpuslice.labels" (list . "agent") | fromYaml) }}
{{- toYaml $class }}
{{- end }}
