apiVersion: moorage.dev/v1
kind: Configuration
webhook: {address: 0.0.0.0}
# Each Kubernetes cluster needs a prefix of its own. docs/kafka.md has the other settings.
topicPrefix: moorage.
kafka:
  tls:
    caFile: /etc/moorage-kafka/ca.crt
  sasl:
    mechanism: SCRAM-SHA-512
    usernameFile: /etc/moorage-kafka/username
    passwordFile: /etc/moorage-kafka/password
