# own-scheduler runs a second kube-scheduler for GPU pods, and works on managed clusters too.
# drop-in runs the extender on each control-plane node, where gpushare's scheduler entry already points.
mode: own-scheduler

# Whose pods to run besides ours: any of aliyun, volcano, volcano-vgpu and hami.
spellings: [aliyun]

# What one of aliyun.com/gpu-mem stands for: GiB or MiB.
memoryUnit: GiB

# HAMi's settings of these names, for containers in its spelling that leave the amount out. They need the webhook.
hami:
  defaultMemory: 0 # In MiB. 0 gives a whole card.
  defaultCores: 0

memoryLimit:
  # enforce holds containers to their shares, observe only counts, and "off" does neither. The label
  # gpuslice.io/memory-limit on a node or a namespace overrides it. Default: enforce, but observe for drop-in.
  mode: ""
  # Let a pod ask for observe or off, by that annotation or by HAMi's CUDA_DISABLE_CONTROL.
  allowOptOut: false
  # What a CUDA context is charged until NVML gives the process's real use. auto follows the card's size.
  contextMemory: auto
  # Neither charge nor refuse managed memory, which some programs use to go beyond a card's size.
  ignoreManagedMemory: false
  # Host folder for the pods' files. It must survive a reboot. Default: gpuslice in kubeletRoot.
  stateDir: ""

computeLimit:
  # enforce shares a busy card's time by the pods' compute shares, observe only counts, and "off" does neither. The
  # label gpuslice.io/compute-limit on a node or a namespace overrides it. memoryLimit.allowOptOut applies here too.
  mode: observe

dra:
  # Serve ResourceClaims too, from the same cards. It needs Kubernetes 1.34, and before 1.36 the feature gate
  # DRAConsumableCapacity in kube-apiserver and the kubelet. See docs/tasks/resource-claims.md.
  enabled: false
  # Have the webhook give containers claims in place of their GPU resources, so that their pods survive a reboot.
  convertPods: false

mig:
  # Run the agent with the privilege that it needs to see MIG devices and to create them. See docs/tasks/mig.md.
  enabled: false
  # The cards on which pods get MIG instances that are created for them, while the card is in MIG mode: all, or indexes
  # such as "0,1". The annotation gpuslice.io/mig-on-demand on a node overrides it.
  onDemand: ""
  # Have the webhook give MIG instances to the pods that ask for nvidia.com/mig-1g.10gb and the like.
  resourceNames: false

# Simulated cards on every node, in place of a driver: true for two of 16 GiB, or a list such as [T4:16Gi, L4:24Gi].
simulate: false
# How those are linked: dgx1, nvswitch or pairs.
simulateLinks: ""

# No image is published. ./dev package builds it, and docs/tasks/install.md has the command that pushes it.
image:
  registry: ""
  repository: gpuslice
  tag: "" # Default: the chart's appVersion.
  digest: "" # sha256:... The runtime then pulls by it, whatever the tag is.
  # Those that the image has. The pods go to no other node, whatever their nodeSelector and affinity allow.
  architectures: [amd64]
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# What the objects' names start with. Default: the release's name. Choose it when you install.
fullnameOverride: ""

# For every object and pod. The chart's own labels app.kubernetes.io/name, instance, component and version are refused.
commonLabels: {}

# For every container. A privileged agent runs without one.
seccompProfile: {type: RuntimeDefault}

# Let OpenShift choose the pods' users, and grant the security context constraints that the pods need.
openShift: false

# For the agent and for GPU pods, where NVIDIA's runtime is not the nodes' default. Usually nvidia.
runtimeClassName: ""

# The kubelet's --root-dir.
kubeletRoot: /var/lib/kubelet

# The host folder that the driver is installed in, for nodes with no NVIDIA runtime to bring it into the agent.
driverRoot: ""

# Default: system-node-critical for the agent. The other pods get a class of the chart's own, with the highest priority
# that is not reserved for the system.
priorityClassName: ""

# From Kubernetes 1.30: let only the chart's accounts change gpuslice's records on pods and nodes.
protectRecords: true

# From Kubernetes 1.30: let each agent change only its own node and that node's pods.
confineAgents: true

logLevel: info

# For every container, such as a proxy, or KUBERNETES_SERVICE_HOST where Services have no route.
extraEnv: []

agent:
  # Default: the nodes labelled gpuslice.io/enabled=true or, with simulate, every Linux node.
  nodeSelector: {}
  affinity: {}
  tolerations:
    - operator: Exists
  podLabels: {}
  podAnnotations: {}
  updateStrategy: {} # The DaemonSet's. Default: one node at a time.
  # How a card reaches its container: envvar, volume-mounts, cdi-cri, cdi-annotations or device-nodes.
  deviceListStrategy: envvar
  # The mode of NVIDIA's container runtime: cdi, auto or legacy. Default: each agent detects it.
  nvidiaRuntimeMode: ""
  cdiKind: nvidia.com/gpu
  # usable leaves out the driver's own reserve. Default: usable, but total for drop-in, as gpushare counts.
  cardSize: ""
  # Held back on each card, such as 512Mi.
  reserveMemory: ""
  # 0 sets no cap. Annotations on a node override this and the reserve, and exclude cards:
  # see docs/tasks/manage-cards.md.
  maxPodsPerCard: 0
  # Do not offer memory that processes outside gpuslice hold. It is reported either way.
  subtractForeignMemory: false
  # The MiB that one of volcano.sh/gpu-memory or volcano.sh/vgpu-memory stands for.
  gpuMemoryFactor: 1
  # How many of nvidia.com/gpu and volcano.sh/vgpu-number a card offers.
  deviceSplitCount: 10
  # The kubelet keeps this folder here whatever its --root-dir is, unless the distribution has patched it.
  devicePluginDir: /var/lib/kubelet/device-plugins
  # It is privileged anyway with driverRoot, or with a strategy other than envvar. SELinux may need it too.
  privileged: false
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 64Mi} # It looks at a contended card every millisecond.

scheduler:
  # The schedulerName that the webhook gives GPU pods.
  name: gpuslice
  # Which node and card a pod gets: adaptive learns to pack the pods that come; pack and spread are fixed.
  policy: adaptive
  # Evict less important pods for one that no card can take: "on", report or "off". Default: on, but report for drop-in.
  preemption: ""
  # Move running pods so that a pod that fits no card can start: "on", report or "off".
  defragment: report
  movesPerHour: 60 # The most, after the first 16.
  # Room that frees up is kept for a waiting pod or group from less important pods.
  keepRoom:
    # The most of all GPU memory that is waited for in this way. 0 keeps none. Default: 25, but 0 for drop-in.
    percent: ""
    after: 5m # After this wait, it is kept from pods of the same priority too.
    for: 15m # The longest at a time. It is then not kept for as long.
  # A group that has held cards for this long with too few pods is evicted.
  groupTimeout: 1m
  # Schedule pods that ask for no GPU too, to keep them from using up the CPU and memory beside free cards.
  # They then wait while this scheduler is down. It needs own-scheduler and the webhook.
  routeOtherPods: false
  # With more than one, they elect a leader. Drop-in runs one on each control-plane node instead.
  replicas: 1
  # Default for drop-in: the nodes with a control-plane or master role label.
  nodeSelector: {}
  affinity: {} # Unless it has a podAntiAffinity, the replicas prefer different nodes.
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: node-role.kubernetes.io/master, operator: Exists}
  podLabels: {}
  podAnnotations: {}
  updateStrategy: {} # The Deployment's strategy or, for drop-in, the DaemonSet's.
  # enabled, and minAvailable or maxUnavailable. Default: maxUnavailable: 1, if there is more than one replica.
  podDisruptionBudget: {}
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# Have Cluster Autoscaler or Karpenter add a node for the pods that fit no card.
autoscaling:
  enabled: false
  # The pools that can grow, the most wanted first. Default: the agents' nodes, as one pool. Only the first two
  # members are needed. The rest describe a pool's nodes until one has been seen.
  #   - {name: t4, nodeSelector: {pool: t4}, gpus: 1, gpuMemory: 15Gi, model: Tesla T4, cpu: 7, memory: 28Gi}
  # A pool also takes labels, taints and maxNodes.
  pools: []
  # Keep the autoscaler from removing a node whose GPU pods would find no card elsewhere.
  scaleDownGuard: true

kubeScheduler:
  image:
    registry: registry.k8s.io
    repository: kube-scheduler
    tag: "" # Default: the cluster's version. helm template needs --kube-version to know it.
    digest: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}

dropIn:
  port: 32766
  # For a scheduler entry that names the node's address. Whoever can reach the port can then bind pods.
  listenOnAllAddresses: false
  # Serve the extender's metrics at this port of the node's address. Default: 32763 with metrics.serviceMonitor.
  metricsPort: 0

statusPage:
  # 0 turns it off. kubectl gpuslice dashboard reaches it on the scheduler's loopback.
  port: 32764
  # Open it to the pod network, behind the Service RELEASE-status. It has no login, and shows every GPU pod's name.
  # With drop-in, it is then open at the control-plane nodes' own addresses.
  listenOnAllAddresses: false

metrics:
  # These three need the Prometheus Operator: a ServiceMonitor, and PrometheusRules with files/alerts.yaml and
  # files/recording-rules.yaml.
  serviceMonitor: false
  alerts: false
  recordingRules: false
  # files/dashboard.json, in a ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # For those four, where your Prometheus selects by label, such as {release: kube-prometheus-stack}.
  labels: {}

networkPolicy:
  # Close every port of the pods but those for metrics, the webhook and an open status page, and limit what they call.
  enabled: false
  # Who may call those, as the peers of a NetworkPolicy. Default: anyone. The kubectl plugin reads the memory in use
  # from the agents' metrics port through the API server, so list the control plane in the first two.
  metricsFrom: []
  webhookFrom: []
  statusPageFrom: []
  # Both the port of the Service kubernetes and the port behind it.
  apiServerPorts: [443, 6443]
  # More egress rules, such as for a proxy.
  extraEgress: []

webhook:
  # It needs Kubernetes 1.28. Without it, GPU pods must give their own card count and schedulerName.
  enabled: true
  replicas: 2
  # Schedulers whose GPU pods are routed too, besides default-scheduler and, with hami, hami-scheduler.
  routeFrom: []
  # Their pods are not changed, nor those of the release's namespace. One that would get no card is refused.
  excludeNamespaces: [kube-system]
  # Hide every card from containers that ask for none. Exclude the namespaces of GPU monitors and drivers first.
  hideCards: false
  # Private clusters' firewalls let the control plane reach this port. The next one serves probes and metrics.
  port: 10250
  # For a control plane that cannot reach pods' addresses. Choose another port with it.
  hostNetwork: false
  # For the MutatingWebhookConfiguration.
  annotations: {}
  certManager:
    # Without it, the webhook makes and renews its own certificate.
    enabled: false
    # Default: an authority of the chart's own. Yours must put its ca.crt in the Secret.
    issuerRef: {}
  nodeSelector: {}
  affinity: {} # Unless it has a podAntiAffinity, the replicas prefer different nodes.
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: node-role.kubernetes.io/master, operator: Exists}
  podLabels: {}
  podAnnotations: {}
  updateStrategy: {} # The Deployment's strategy.
  # enabled, and minAvailable or maxUnavailable. Default: maxUnavailable: 1, if there is more than one replica.
  podDisruptionBudget: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
