{{- if include "moorage.ownsNamespace" $ }}
# The webhook trusts every ServiceAccount here and is asked about nothing here, so keep other software out.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "moorage.namespace" $ | quote }}
  labels:
    app.kubernetes.io/part-of: moorage
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  {{- /* The bundled broker's volume claim is in it, with all the history. */}}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {{ include "moorage.clusterMetadata" "moorage" }}
value: 1000000000
description: For Moorage's own pods, so that the work which it places cannot preempt them.
