apiVersion: moorage.dev/v1
kind: Configuration
console:
  port: 8090
webhook:
  address: 0.0.0.0
  namespace: moorage-system
