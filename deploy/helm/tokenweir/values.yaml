image:
  repository: ""   # required: build deploy/Dockerfile and push it to your registry
  tag: ""          # default: the chart's appVersion
  pullSecrets: []  # such as [{name: registry}]

# A Secret that you create. It must have REDIS_URL and TOKENWEIR_ADMIN_TOKEN, and for history.postgres
# HISTORY_URL. Each of its keys becomes an environment variable, which `config` can read as ${NAME}.
existingSecret: tokenweir

# The text of a tokenweir.yaml, without listen, admin and store: --set-file config=tokenweir.yaml
# It is text because Helm sorts a map's keys, and the order of upstreams and models matters.
# It goes into a ConfigMap, so write no key in it.
config: ""

replicas: 2   # not used with autoscaling
workers: 1
drainSeconds: 120   # how long a stopping pod waits for calls in flight; the grace period follows from it
onStoreFailure: refuse   # or allow

autoscaling:   # a HorizontalPodAutoscaler; it needs the metrics server
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70   # of resources.requests.cpu; 0 leaves only `metrics`
  metrics: []   # more, as autoscaling/v2 spells them
  behavior:
    # A pod that stops ends the streams that outlast drainSeconds, so shrink late and slowly.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 180}]

# The pods' identity, for upstreams with `auth: cloud`. By default they run as the namespace's own account.
serviceAccount:
  create: false
  name: ""   # an existing account; with `create`, a name in place of the release's
  annotations: {}   # with `create`; such as eks.amazonaws.com/role-arn
  # The token for Kubernetes' own API. The proxy needs none, and each cloud brings its own.
  automountToken: false

# Where charges wait while Redis is down. An emptyDir outlives a container, but not its pod.
spool:
  persistent: false   # true: a StatefulSet, with a claim for each pod
  size: 1Gi
  storageClass: ""

# The record of each call. If `config` has a `history` section, that applies instead.
history:
  enabled: true
  # true: one history for all pods, at the Secret's HISTORY_URL (postgresql://...).
  # false: each pod keeps its own calls in a file beside its spool, and its reports say that they are partial.
  postgres: false
  keepDays: 30
  maxBytes: 256MB   # of a pod's own file; keep it well under spool.size

service:   # the proxy port only
  type: ClusterIP
  port: 8787
  annotations: {}

ingress:   # the proxy port only
  enabled: false
  className: ""
  hosts: []   # such as [llm.example.com]
  tls: []     # such as [{secretName: llm-tls, hosts: [llm.example.com]}]
  # Turn off buffering, and raise the body limit and the timeouts: see docs/operations.md.
  annotations: {}

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor: {enabled: false, interval: 15s, labels: {}}
prometheusRule: {enabled: false, labels: {}}
# A ConfigMap for Grafana's dashboard sidecar.
dashboards: {enabled: false, labels: {grafana_dashboard: "1"}}

resources:   # for one worker
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}

env: []   # such as [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4318"}]
volumes: []   # for a private CA, or a tokenizer's folder
volumeMounts: []
podAnnotations: {}
podLabels: {}   # such as {azure.workload.identity/use: "true"}
nodeSelector: {}
tolerations: []
