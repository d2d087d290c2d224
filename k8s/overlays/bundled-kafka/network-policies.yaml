# Written by `make generated` from k8s/chart/templates/kafka/network-policies.yaml. Change that, not this.
# The broker asks for no password, and whoever can write its topics directs the binder. These are its only guard.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: moorage-kafka, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: kafka}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: moorage}
            matchExpressions: [{key: moorage.dev/webhook, operator: DoesNotExist}]
      ports: [{port: 9092}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: moorage-to-kafka, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: moorage}
    matchExpressions: [{key: moorage.dev/webhook, operator: DoesNotExist}]
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: kafka}
      ports: [{port: 9092}]
