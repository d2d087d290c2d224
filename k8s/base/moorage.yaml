apiVersion: moorage.dev/v1
kind: Configuration
webhook:
  address: 0.0.0.0
  namespace: moorage-system
