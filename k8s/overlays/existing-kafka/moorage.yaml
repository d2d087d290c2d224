apiVersion: moorage.dev/v1
kind: Configuration
console:
  port: 8090
kafka:
  sasl:
    mechanism: SCRAM-SHA-512
    passwordFile: /etc/moorage-kafka/password
    usernameFile: /etc/moorage-kafka/username
  tls:
    caFile: /etc/moorage-kafka/ca.crt
topicPrefix: moorage.
webhook:
  address: 0.0.0.0
  namespace: moorage-system
