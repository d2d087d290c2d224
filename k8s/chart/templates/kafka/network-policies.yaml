{{- if eq .Values.mode "bundled-kafka" }}
# The broker asks for no password, and whoever can write its topics directs the binder. These are its only guard.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "moorage.metadata" (list $ "moorage-kafka") }}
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
metadata: {{ include "moorage.metadata" (list $ "moorage-to-kafka") }}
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
{{- else if and (eq .Values.mode "existing-kafka") .Values.networkPolicies.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "moorage.metadata" (list $ "moorage-to-kafka") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: moorage}
    matchExpressions: [{key: moorage.dev/webhook, operator: DoesNotExist}]
  policyTypes: [Egress]
  egress:
    # The usual ports of brokers, at any address. Narrow it to yours.
    - ports: [{port: 9092, endPort: 9098}]
    {{- range .Values.existingKafka.brokers }}
    {{- $port := splitList ":" . | last | atoi }}
    {{- if or (lt $port 9092) (gt $port 9098) }}
    - ports: [{port: {{ $port }}}]
    {{- end }}
    {{- end }}
{{- end }}
