# With only `mode` set, the chart makes the objects of the overlay of that name. See docs/operations.md.

# single-pod: one pod and no Kafka, so no standby and no history.
# bundled-kafka: every service apart, with one broker on a volume.
# existing-kafka: every service apart, on your own Kafka.
mode: single-pod

# No image is published. Build compose/Dockerfile, and name it here.
image:
  repository: moorage
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

# The fields of Moorage's Configuration, and of a KubeSchedulerConfiguration. See docs/configuration.md.
# Each of `configuration.workloadKinds` also gets its rights and its webhook rules.
configuration: {}
schedulerConfiguration: {}
# Further files beside the Configuration, by name, such as those of its policyModules.
files: {}
# Variables for every service, OTEL_* included.
env: {}
# Where the pods listen. With only IPv6, use "::".
listenAddress: 0.0.0.0

crds:
  # Turn this off if something else applies `moorage crds`.
  install: true
  # Without this, uninstalling deletes the CRDs, and so every queue and profile.
  keep: true

# With neither a certificate nor a proxy, only kubectl port-forward reaches it. See docs/console.md.
console:
  enabled: true
  # A Secret of yours, of the type kubernetes.io/tls.
  tlsSecretName: ""
  # A proxy of yours ends TLS, so the console may take tokens over plain HTTP.
  behindProxy: false

existingKafka:
  brokers: [kafka.kafka.svc:9093]
  # A Secret of yours, mounted at /etc/moorage-kafka. Empty for none.
  secretName: moorage-kafka
  # These two are the blocks of docs/kafka.md. Set a block or a field to null to do without it.
  tls:
    caFile: /etc/moorage-kafka/ca.crt
  sasl:
    mechanism: SCRAM-SHA-512
    usernameFile: /etc/moorage-kafka/username
    passwordFile: /etc/moorage-kafka/password

bundledKafka:
  image: apache/kafka:4.3.1
  # Kubernetes lets no upgrade change these two. An empty class is the default StorageClass.
  storage: 20Gi
  storageClassName: ""
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {cpu: "2", memory: 2Gi}

singlePod:
  # The console is a second process, with its own copy of the cluster. Without it, half the memory will do.
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {cpu: "2", memory: 2Gi}

# On Kafka. A second replica of a service that holds a Lease is a warm standby.
# Each also takes an `imageTag`, to keep it at an older version while the others are upgraded.
services:
  watcher:
    replicas: 2
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {cpu: "2", memory: 2Gi}
  queue-manager:
    replicas: 2
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {cpu: "2", memory: 2Gi}
  flavor-assigner:
    replicas: 2
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {cpu: "2", memory: 2Gi}
  scorer:
    minReplicas: 2
    # Scorers beyond the partitions of the topic `requests`, 12 by default, would have no work.
    maxReplicas: 6
    resources:
      requests: {cpu: 500m, memory: 256Mi}
      limits: {cpu: "2", memory: 2Gi}
  binder:
    replicas: 2
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {cpu: "2", memory: 2Gi}
  webhook:
    replicas: 2
    resources:
      requests: {cpu: 100m, memory: 192Mi}
      limits: {cpu: "2", memory: 512Mi}
  auditor:
    replicas: 2
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {cpu: "2", memory: 2Gi}
  accountant:
    replicas: 2
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {cpu: "2", memory: 1Gi}
  console:
    replicas: 2
    resources:
      requests: {cpu: 100m, memory: 384Mi}
      limits: {cpu: "2", memory: 2Gi}

# For every pod, the bundled broker's too.
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}

# For every pod but the bundled broker's.
podAnnotations: {}
extraVolumes: []
extraVolumeMounts: []

networkPolicies:
  # The bundled broker has no password, so it is not installed without them.
  enabled: true
  # Further rules for what the pods may call.
  extraEgress: []
