{{/* The CEL expressions by which the API server chooses the pods that the webhook sees. Each is about `pod`. */}}

{{- define "gpuslice.cel.limits" -}}
((has(pod.spec.containers) ? pod.spec.containers : []) + (has(pod.spec.initContainers) ? pod.spec.initContainers : []))
.filter(c, has(c.resources) && has(c.resources.limits)).map(c, c.resources.limits)
{{- end }}

{{/* As JSON, the resources of the spellings that are on: "counts" of cards, and "amounts" that ask for a card too. */}}
{{- define "gpuslice.resources" -}}
{{- $countOf := dict "volcano" "volcano.sh/gpu-number" "volcano-vgpu" "volcano.sh/vgpu-number" "hami" "nvidia.com/gpu" }}
{{- $amountsOf := dict
  "aliyun" (list "aliyun.com/gpu-mem")
  "volcano" (list "volcano.sh/gpu-memory")
  "volcano-vgpu" (list "volcano.sh/vgpu-memory" "volcano.sh/vgpu-memory-percentage")
  "hami" (list "nvidia.com/gpumem" "nvidia.com/gpumem-percentage" "nvidia.com/gpucores") }}
{{- $counts := list "gpuslice.io/gpus" }}
{{- $amounts := list }}
{{- range .Values.spellings }}
{{- $counts = append $counts (get $countOf .) | compact }}
{{- $amounts = concat $amounts (get $amountsOf .) }}
{{- end }}
{{- toJson (dict "counts" $counts "amounts" $amounts) }}
{{- end }}

{{/* Takes resource names. Whether `limits` has more than 0 of one of them, or of any name in our domain. */}}
{{- define "gpuslice.cel.asksFor" -}}
limits.exists(name, (name.startsWith("gpuslice.io/") || name in {{ toJson . }}) && limits[name] != "0")
{{- end }}

{{- define "gpuslice.cel.asksForGpu" -}}
{{- $resources := include "gpuslice.resources" . | fromJson -}}
{{ include "gpuslice.cel.limits" . }}.exists(limits, {{ include "gpuslice.cel.asksFor" (concat $resources.counts $resources.amounts) }}
{{- if include "gpuslice.hasMigNames" . }} ||
limits.exists(name, name.startsWith("nvidia.com/mig-") && limits[name] != "0")
{{- end }})
{{- end }}

{{/*
Whether a resource, annotation or label may be meant for a GPU. It errs on the wide side, and the webhook decides.
NVIDIA's own resources are left out.
*/}}
{{- define "gpuslice.cel.mentionsGpu" -}}
{{- $ours := "gpu[^/]*/|[^/]*slice[.][a-z]+/|g[a-z]{6,8}[.]io/" }}
{{- $resource := print "(?i)^(" $ours "|nvidia[.]|aliyun[.]com/.*(gpu|mem)|volcano[.]sh/.*(gpu|mem|core)|[^/]*/(gpu-?(mem|core)|vgpu-))" }}
{{- $nvidias := print "^nvidia[.]com/(mig-.*|gpu[.].*" (ternary "" "|gpu" (has "hami" .Values.spellings)) ")$" }}
{{- $key := print "(?i)^(" $ours "|gpu-(memory|fraction)|nvidia[.]com/(gpu|.*use|vgpu|numa)|hami[.]io/.*(policy|weights)|(volcano[.]sh|aliyun[.]com)/v?gpu)" -}}
{{ include "gpuslice.cel.limits" . }}.exists(limits, limits.exists(name,
name.matches({{ quote $resource }}) && !name.matches({{ quote $nvidias }}))) ||
has(pod.metadata) && [has(pod.metadata.annotations) ? pod.metadata.annotations : {},
has(pod.metadata.labels) ? pod.metadata.labels : {}].exists(keys, keys.exists(key, key.matches({{ quote $key }})))
{{- end }}

{{/*
Whether it concerns GPUs, and the hook gpu-pods may not see it. The API server calls a hook again only if it has
called it before, so gpu-pods misses a count of 0 that we have removed and that a LimitRange has then replaced.
*/}}
{{- define "gpuslice.cel.isUnseen" -}}
{{ include "gpuslice.cel.asksForGpu" . }} ?
request.kind.kind != "Pod" || request.operation != "CREATE" ||
has(pod.metadata.annotations) && pod.metadata.annotations.exists(key,
key == "kubernetes.io/limit-ranger" && pod.metadata.annotations[key].contains("gpu")) :
{{ include "gpuslice.cel.mentionsGpu" . }}
{{- end }}

{{/* Whether a GPU pod lacks something that the webhook would have added, and so may start with no card. */}}
{{- define "gpuslice.cel.isUnprepared" -}}
{{- $resources := include "gpuslice.resources" . | fromJson }}
{{- $amounts := $resources.amounts }}
{{- /* The kubelet can always list GiB as devices, and then calls the agent with no count. */}}
{{- if eq (lower .Values.memoryUnit) "gib" }}{{ $amounts = without $amounts "aliyun.com/gpu-mem" }}{{ end -}}
{{ include "gpuslice.cel.limits" . }}.exists(limits, {{ include "gpuslice.cel.asksFor" $amounts }} &&
!limits.exists(name, name in {{ toJson $resources.counts }} && limits[name] != "0"))
{{- if .Values.runtimeClassName }} ||
!has(pod.spec.runtimeClassName) && {{ include "gpuslice.cel.asksForGpu" . }}
{{- end }}
{{- end }}

{{/* Takes (list NAME EXPRESSION). In a workload, `pod` is its template. */}}
{{- define "gpuslice.matchPods" -}}
matchConditions:
  - name: {{ first . }}
    expression: >-
      [has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec.template :
      has(object.spec.template) ? object.spec.template : object].exists(pod,
      {{- last . | nindent 6 }})
{{- end }}
