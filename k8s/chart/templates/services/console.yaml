{{- if .Values.console.enabled }}
{{- include "moorage.service" (list $ "console") }}
{{- include "moorage.clusterRole" (list $ "console") }}
  # To learn who a caller is, and what they may see. All that it shows comes from the log.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- include "moorage.clusterIdRule" $ }}
---
# Until the console has a certificate or a proxy it listens on loopback, where only kubectl port-forward reaches it.
apiVersion: v1
kind: Service
metadata: {{ include "moorage.metadata" (list $ "moorage-console") }}
spec:
  selector: {moorage.dev/console: "true"}
  ports:
    - {name: console, port: 8090, targetPort: console}
{{- if .Values.networkPolicies.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "moorage.metadata" (list $ "moorage-console") }}
spec:
  podSelector:
    matchLabels: {moorage.dev/console: "true"}
  policyTypes: [Ingress]
  ingress:
    # From the namespace of a proxy, or of those who call it themselves.
    - from:
        - namespaceSelector:
            matchLabels: {moorage.dev/console: "true"}
      ports: [{port: console}]
{{- end }}
{{- end }}
