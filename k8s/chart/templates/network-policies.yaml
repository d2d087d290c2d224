{{- if .Values.networkPolicies.enabled }}
# The way to Kafka has a policy of its own. A kubelet's probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "moorage.metadata" (list $ "moorage-deny") }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "moorage.metadata" (list $ "moorage-services") }}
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
    {{- with .Values.networkPolicies.extraEgress }}{{ toYaml . | nindent 4 }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "moorage.metadata" (list $ "moorage-webhook") }}
spec:
  podSelector:
    matchLabels: {moorage.dev/webhook: "true"}
  policyTypes: [Ingress]
  ingress:
    # From the API server.
    - ports: [{port: webhook}]
{{- end }}
