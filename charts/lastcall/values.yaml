# Required. Groups with the tag kubernetes.io/cluster/<clusterName> are this cluster's.
clusterName: ""
# Required. The SQS queue's URL, ARN or name.
queueUrl: ""

image:
  # Required. No image is published: build the Dockerfile and push it to a registry of yours.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # As in sha256:...; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each of these is the `lastcall run` flag of the same name (see `lastcall run --help`). Empty leaves its default.
region: ""
groupTag: ""
sharedQueue: false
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
logLevel: ""
logFormat: ""
# --hook-name. A list replaces the default, which is lastcall-drain and lastcall-ready.
hookNames: []
# off, annotated or all. With off, the controller may not patch pods.
surge: annotated

webhook:
  # A Secret in the release's namespace that holds the URL. The URL is a credential, so no value takes it.
  secretName: ""
  secretKey: url
  # auto, json or slack.
  format: auto

# For calls to AWS and the webhook. Calls to Kubernetes and to the node's credential agents never use it.
proxy:
  httpsProxy: ""
  # Hosts and domains to reach directly, with commas between or as a list.
  noProxy: ""

serviceAccount:
  create: true
  # The IAM role's trust policy or Pod Identity association names this account.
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
# Default asks the node's resolver, so draining CoreDNS does not cut the controller off from AWS.
# A proxy or webhook with an in-cluster name needs ClusterFirst.
dnsPolicy: Default
# Serves /metrics, /healthz and /readyz.
port: 9092
# Enough for 100 nodes leaving a cluster of 5,000. If thousands may leave at once, see docs/performance.md.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# Added to the toleration of lastcall's outdated taint.
tolerations: []
# Replaces the default, which prefers different nodes and zones.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # How near its deadline a blocked node must be to raise LastcallNodeWillMissDeadline.
  deadlineWarningSeconds: 3600
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
