# writable: one server that takes changes and keeps them on a persistent volume.
# replicas: any number of read-only servers that serve one repository.
mode: writable
replicaCount: 1

image:
  repository: tilegraph
  tag: "" # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# GPUs for each pod. With 0 it serves from the CPU.
gpus: 1
gpuResource: nvidia.com/gpu
resources:
  requests:
    cpu: "4"
    memory: 16Gi

# More flags for tilegraph-server, such as --max-upload-bytes=8GiB, and more of its environment.
extraArgs: []
env: []

listen:
  host: 0.0.0.0 # "[::]" in an IPv6 cluster
  grpcPort: 8001
  metricsPort: 8002

# In mode writable. The claim outlives the release.
persistence:
  size: 100Gi
  storageClass: "" # by default the cluster's

# In mode replicas.
repository:
  claim: tilegraph-repository
  # Any other kind of volume in place of the claim, such as {csi: {driver: ...}} for a bucket.
  volume: {}
  # The HOST:PORT that a refused change is pointed to, if a writable server runs somewhere.
  writer: ""

security:
  # Holds tls.crt and tls.key; and ca.crt, for client certificates and for the load test.
  tlsSecret: tilegraph-tls
  # Holds the access file under the key `access`.
  accessSecret: tilegraph-access
  # Verifies client certificates against ca.crt.
  clientCertificates: false
  # No TLS and no credentials: whoever reaches a pod may read and change everything.
  insecureOpen: false

drain:
  # How long a stopping pod still serves, while Services and clients learn that it is leaving.
  delaySeconds: 10
  # How long its last calls may then take.
  timeoutSeconds: 30

# How often clients reconnect, which spreads them over new replicas.
maxConnectionAgeSeconds: 300

# In mode replicas. A surge needs a spare GPU; without one, set maxSurge 0 and maxUnavailable 1.
rollingUpdate:
  maxSurge: 1
  maxUnavailable: 0

# In mode replicas.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

# In mode replicas. Needs the metric that deploy/prometheus-adapter.yaml defines.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  # The mean time that a request may wait for a device.
  queueMilliseconds: 2

networkPolicy:
  enabled: true
  # Who may reach the gRPC port, and who the metrics port, as lists of NetworkPolicy peers.
  clients:
    - podSelector: {}
  scrapers:
    - podSelector: {}
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # The server opens no connections. A sidecar that mounts a bucket does.
  egress: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar finds.
  dashboard: false
  # What your Prometheus selects the first two by, such as {release: kube-prometheus-stack}.
  labels: {}
  interval: 15s

# A Job that runs `tilegraph load-test` against the release.
loadTest:
  enabled: false
  args: [] # such as [cora, --model=gcn, --duration=60]
  # Holds a token under the key `token`.
  tokenSecret: tilegraph-load-test
  resources:
    requests:
      cpu: "2"
      memory: 256Mi

podAnnotations: {}
serviceAccountName: ""
runtimeClassName: ""
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
