# Written by `make generated` from k8s/chart/templates/network-policies.yaml. Change that, not this.
# The way to Kafka has a policy of its own. A kubelet's probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: moorage-deny, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: moorage-services, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: moorage}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {moorage.dev/metrics: "true"}
      ports: [{port: metrics}]
  egress:
    # DNS.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # OpenShift's DNS. A policy sees the port of the pod, and not that of the Service.
    - ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    # The API server, which no selector can name. These are the ports that it usually listens on.
    - ports: [{port: 443}, {port: 6443}, {port: 8443}, {port: 16443}]
    # A collector of traces.
    - ports: [{port: 4318}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: moorage-webhook, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  podSelector:
    matchLabels: {moorage.dev/webhook: "true"}
  policyTypes: [Ingress]
  ingress:
    # From the API server.
    - ports: [{port: webhook}]
