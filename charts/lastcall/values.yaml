# Required. lastcall manages the Auto Scaling groups (ASGs) tagged kubernetes.io/cluster/<clusterName>.
clusterName: ""
# Required. The SQS queue's URL, ARN or name.
queueUrl: ""

image:
  # A release's chart names the release's image here. With the chart of a clone, name the image that you built.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # For example sha256:... If set, it overrides the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each of these is the `lastcall run` flag of the same name (see `lastcall run --help`). Leave it empty for the default.
region: ""
groupTag: ""
sharedQueue: false
spotForEveryNode: false
dryRun: false
settle: ""
releaseDelay: ""
drainDeadline: ""
maxDraining: ""
maxDrainingPerZone: ""
roomTimeout: ""
joinTimeout: ""
holdTimeout: ""
detachTimeout: ""
ownerless: ""
onRebalance: ""
onBadImage: ""
trialPeriod: ""
logLevel: ""
logFormat: ""
# The lifecycle hooks to handle (--hook-name); * stands for any text. A list replaces the default,
# which is lastcall-drain and lastcall-ready.
hookNames: []
# Which pods get a Ready replacement before they are evicted: auto, annotated or off.
# With off, the chart does not grant the controller permission to patch pods.
surge: auto
# With auto, DaemonSet pods are stopped before their node loses power, but for those that serve the node. With off, none is.
daemonsetEviction: auto

# Replacement by policy. Nothing is replaced until one of the first three is set, or an ASG is tagged for it.
maxNodeAge: ""
repairAfter: ""
allowReplaceRequests: false
maxReplacing: ""
# When replacements may start (--window), such as "Mon-Thu 22:00-04:00 Europe/Berlin".
windows: []
# Days on which none starts (--freeze), such as 2026-12-20..2027-01-04.
freezes: []
# The wait between batches. The other two are passed to the instance refreshes that the controller starts.
soak: ""
instanceWarmup: ""
alarms: []

webhook:
  # A Secret in the release's namespace that holds the URL. The URL is a credential, so it cannot be set as a value.
  secretName: ""
  secretKey: url
  # auto, json or slack.
  format: auto

# For calls to AWS and the webhook. Calls to Kubernetes and to the node's credential agents bypass the proxy.
proxy:
  httpsProxy: ""
  # Hosts and domains to reach directly, as a comma-separated string or a list.
  noProxy: ""

serviceAccount:
  create: true
  # The IAM role's trust policy or Pod Identity association must name this service account.
  name: lastcall
  # The controller's IAM role, for IRSA. Leave it empty for Pod Identity.
  roleArn: ""
  annotations: {}
rbac:
  create: true

replicas: 2
podDisruptionBudget:
  enabled: true
priorityClassName: system-cluster-critical
# Default uses the node's DNS resolver, so draining CoreDNS does not cut the controller off from AWS.
# A proxy or webhook with an in-cluster name needs ClusterFirst.
dnsPolicy: Default
# Serves /metrics, /healthz and /readyz.
port: 9092
# Sized for an ordinary refresh. If hundreds of nodes may leave at once, see "Sizing" in docs/performance.md.
# A memory limit should be above the peak given there. The chart and `lastcall doctor` warn of one below 256Mi.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# Added to the built-in toleration of the taint that lastcall puts on outdated nodes during a rollout.
tolerations: []
# Replaces the default, which prefers different nodes and zones.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus Operator. Set `labels` to match your Prometheus's selectors.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # LastcallNodeWillMissDeadline fires when a drain is blocked and a deadline is less than this many seconds away.
  deadlineWarningSeconds: 3600
  # LastcallPauseForgotten fires when a pause has lasted this many seconds.
  pauseWarningSeconds: 14400
  # Each alert links to its section of this page. A release's chart names the release's copy of docs/runbook.md.
  runbookUrl: ""
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
