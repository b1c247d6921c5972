{{- $it := list . "agent" }}
{{- $agent := .Values.agent }}
{{- $cards := .Values.simulate }}
{{- if kindIs "bool" $cards }}{{ $cards = ternary "T4:16Gi,T4:16Gi" "" $cards }}{{ end }}
{{- $cards = join "," $cards }}
{{- $hasMig := and (dig "mig" "enabled" false .Values.AsMap) (not $cards) }}
{{- $onDemand := join "," (dig "mig" "onDemand" "" .Values.AsMap) }}
{{- $privileged := or $hasMig $agent.privileged .Values.driverRoot (ne $agent.deviceListStrategy "envvar") }}
{{- /* The host's files show the mode of NVIDIA's runtime, and where its legacy hook finds the device nodes. */}}
{{- $readsHost := and (has $agent.deviceListStrategy (list "envvar" "volume-mounts")) (not $cards) (not .Values.driverRoot) }}
{{- $hostRoot := ternary "/host" (ternary "" "/" (empty .Values.driverRoot)) $readsHost }}
{{- $countsTotal := and (include "gpuslice.isDropIn" .) (not $cards) }}
{{- $limit := .Values.memoryLimit }}
{{- $stateDir := $limit.stateDir | default (print .Values.kubeletRoot "/gpuslice") | clean }}
{{- /* YAML reads a bare off as false. */}}
{{- $limitMode := ternary "off" $limit.mode (kindIs "bool" $limit.mode) | default (ternary "observe" "enforce" (eq .Values.mode "drop-in")) }}
{{- $computeMode := dig "computeLimit" "mode" "observe" .Values.AsMap }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "gpuslice.metadata" $it | nindent 2 }}
spec:
  {{- with $agent.updateStrategy }}
  updateStrategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels: {{- include "gpuslice.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "gpuslice.podMetadata" (list . dict "agent") | nindent 6 }}
    spec:
      {{- include "gpuslice.podBasics" $it | nindent 6 }}
      {{- $selector := or $agent.nodeSelector (ternary (dict) (dict "gpuslice.io/enabled" "true") (ne $cards "")) }}
      {{- include "gpuslice.nodes" (dict "root" . "component" "agent" "selector" $selector) | nindent 6 }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: agent
          {{- include "gpuslice.image" . | nindent 10 }}
          command:
            - gpuslice-agent
            - --spellings={{ .Values.spellings | default (list "gpuslice") | join "," }}
            - --memory-unit={{ .Values.memoryUnit }}
            - --gpu-memory-factor={{ $agent.gpuMemoryFactor }}
            - --device-split-count={{ $agent.deviceSplitCount }}
            - --device-list-strategy={{ $agent.deviceListStrategy }}
            - {{ print "--cdi-kind=" $agent.cdiKind | quote }}
            - --card-size={{ $agent.cardSize | default (ternary "usable" "total" (empty $countsTotal)) }}
            - --memory-limit={{ $limitMode }}
            - --compute-limit={{ ternary "off" $computeMode (kindIs "bool" $computeMode) | default "observe" }}
            - --allow-opt-out={{ $limit.allowOptOut }}
            - {{ print "--state-dir=" $stateDir | quote }}
            - --health-address=$(POD_IP)
            - --pod={{ .Release.Namespace }}/$(POD_NAME)
            {{- if include "gpuslice.hasDra" . }}
            - --dra=true
            {{- end }}
            {{- range $flag, $value := dict "simulate" $cards "simulate-links" .Values.simulateLinks "mig-on-demand" $onDemand "driver-root" .Values.driverRoot "host-root" $hostRoot "nvidia-runtime-mode" $agent.nvidiaRuntimeMode "reserve-memory" $agent.reserveMemory "max-pods-per-card" $agent.maxPodsPerCard "context-memory" (ternary "" $limit.contextMemory (eq $limit.contextMemory "auto")) "ignore-managed-memory" $limit.ignoreManagedMemory "subtract-foreign-memory" $agent.subtractForeignMemory }}
            {{- with $value }}
            - {{ print "--" $flag "=" . | quote }}
            {{- end }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "gpuslice.env" . | nindent 12 }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- if $cards }}
            # The example pods count their use of the simulated cards in the same file.
            - {name: GPUSLICE_SIM_STATE, value: /cards/count}
            {{- else }}
            # With these, NVIDIA's runtime brings in NVML and every card.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- end }}
            {{- if $hasMig }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            - {name: NVIDIA_MIG_CONFIG_DEVICES, value: all}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 32765}
          {{- include "gpuslice.probes" (dict "port" 32765) | nindent 10 }}
          terminationMessagePath: /termination-log # The default is in /dev, which may be the host's.
          resources: {{ toJson $agent.resources }}
          securityContext:
            runAsUser: 0 # The kubelet's sockets are root's.
            readOnlyRootFilesystem: true
            {{- include "gpuslice.seccomp" . | nindent 12 }}
            {{- if $privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            {{- end }}
          volumeMounts:
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: state, mountPath: {{ quote $stateDir }}}
            {{- if include "gpuslice.hasDra" . }}
            - {name: plugins-registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: cdi, mountPath: /var/run/cdi}
            {{- end }}
            {{- if $cards }}
            - {name: cards, mountPath: /cards}
            {{- end }}
            {{- if $readsHost }}
            - {name: dev, mountPath: /host/dev, readOnly: true}
            - {name: nvidia-run, mountPath: /host/run/nvidia, readOnly: true}
            - {name: cdi, mountPath: /host/var/run/cdi, readOnly: true}
            {{- end }}
            {{- with .Values.driverRoot }}
            # The driver may be installed, and its device nodes made, after the agent has started.
            - {name: driver, mountPath: {{ quote . }}, readOnly: true, mountPropagation: HostToContainer}
            - {name: dev, mountPath: /dev}
            {{- end }}
      volumes:
        - {name: device-plugins, hostPath: {path: {{ quote $agent.devicePluginDir }}, type: Directory}}
        - {name: pod-resources, hostPath: {path: {{ print .Values.kubeletRoot "/pod-resources" | clean | quote }}, type: Directory}}
        - {name: state, hostPath: {path: {{ quote $stateDir }}, type: DirectoryOrCreate}}
        {{- if $cards }}
        - {name: cards, hostPath: {path: /run/gpuslice-example, type: DirectoryOrCreate}}
        {{- end }}
        {{- if $readsHost }}
        - {name: dev, hostPath: {path: /dev}}
        - {name: nvidia-run, hostPath: {path: /run/nvidia, type: DirectoryOrCreate}}
        {{- end }}
        {{- if or $readsHost (include "gpuslice.hasDra" .) }}
        - {name: cdi, hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}}
        {{- end }}
        {{- if include "gpuslice.hasDra" . }}
        - {name: plugins-registry, hostPath: {path: {{ print .Values.kubeletRoot "/plugins_registry" | clean | quote }}, type: Directory}}
        {{- end }}
        {{- with .Values.driverRoot }}
        - {name: driver, hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}}
        - {name: dev, hostPath: {path: /dev}}
        {{- end }}
