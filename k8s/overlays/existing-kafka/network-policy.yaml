apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: moorage-to-kafka}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: moorage}
    matchExpressions: [{key: moorage.dev/webhook, operator: DoesNotExist}]
  policyTypes: [Egress]
  egress:
    # The usual ports of brokers, at any address. Narrow it to yours.
    - ports: [{port: 9092, endPort: 9098}]
