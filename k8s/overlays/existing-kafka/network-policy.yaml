# Written by `make generated` from k8s/chart/templates/kafka/network-policies.yaml. Change that, not this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: moorage-to-kafka, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: moorage}
    matchExpressions: [{key: moorage.dev/webhook, operator: DoesNotExist}]
  policyTypes: [Egress]
  egress:
    # The usual ports of brokers, at any address. Narrow it to yours.
    - ports: [{port: 9092, endPort: 9098}]
