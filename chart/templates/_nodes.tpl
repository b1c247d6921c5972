{{/* Which nodes the pods go to. */}}

{{/*
Takes (list TERMS TERMS), and renders as JSON the nodeSelectorTerms for the nodes that match both. A node must match
one of a list's terms, so each term of the first is joined with each of the second. An empty term matches no node.
*/}}
{{- define "gpuslice.bothTerms" -}}
{{- $joined := list }}
{{- range $left := first . }}
{{- if or $left.matchExpressions $left.matchFields }}
{{- range $right := last $ }}
{{- $expressions := concat ($left.matchExpressions | default list) $right.matchExpressions }}
{{- $joined = append $joined (set (deepCopy $left) "matchExpressions" $expressions) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $joined }}
{{- end }}

{{/* Takes (list COMPONENT ARCHITECTURES SELECTOR TERMS), and fails if the last two leave none of the architectures. */}}
{{- define "gpuslice.checkArchitectures" -}}
{{- $left := list }}
{{- range $architecture := index . 1 }}
{{- range last $ }}
{{- $fits := eq $architecture (get (index $ 2) "kubernetes.io/arch" | default $architecture | toString) }}
{{- range .matchExpressions }}
{{- if and (eq .key "kubernetes.io/arch") (has .operator (list "In" "NotIn")) }}
{{- $fits = and $fits (eq (has $architecture (.values | default list)) (eq .operator "In")) }}
{{- end }}
{{- end }}
{{- if $fits }}{{ $left = append $left $architecture }}{{ end }}
{{- end }}
{{- end }}
{{- if not $left }}
{{- fail (printf "%[1]s.nodeSelector and %[1]s.affinity leave no node that can run the image, which is for %[2]s; change them or, if your image has more architectures, list those in image.architectures" (first .) (join " and " (index . 1))) }}
{{- end }}
{{- end }}

{{/*
Takes a dict of root, component and selector (the nodeSelector). Optional are terms, one of which a node must match
too, and apart, for replicas that prefer different nodes unless the user gives a podAntiAffinity.
The architectures come last in each term, where kubectl gpuslice doctor reads them.
*/}}
{{- define "gpuslice.nodes" -}}
{{- $affinity := deepCopy ((get .root.Values .component).affinity | default dict) }}
{{- $nodeAffinity := $affinity.nodeAffinity | default dict }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $architectures := .root.Values.image.architectures | default (list "amd64") }}
{{- $terms := list (dict "matchExpressions" (list (dict "key" "kubernetes.io/arch" "operator" "In" "values" $architectures))) }}
{{- range list .terms (get $nodeAffinity $required | default dict).nodeSelectorTerms | compact }}
{{- $terms = include "gpuslice.bothTerms" (list . $terms) | fromJsonArray }}
{{- end }}
{{- include "gpuslice.checkArchitectures" (list .component $architectures .selector $terms) }}
{{- $_ := set $affinity "nodeAffinity" (set $nodeAffinity $required (dict "nodeSelectorTerms" $terms)) }}
{{- if and .apart (not (hasKey $affinity "podAntiAffinity")) }}
{{- $replicas := dict "matchLabels" (include "gpuslice.selector" (list .root .component) | fromYaml) }}
{{- $apart := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $replicas) }}
{{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $apart)) }}
{{- end -}}
nodeSelector: {{- include "gpuslice.asText" (merge (deepCopy .selector) (dict "kubernetes.io/os" "linux")) | nindent 2 }}
affinity: {{- toYaml $affinity | nindent 2 }}
{{- end }}
