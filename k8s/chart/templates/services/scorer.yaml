{{- if include "moorage.onKafka" $ }}
{{- include "moorage.service" (list $ "scorer") }}
{{- include "moorage.clusterRole" (list $ "scorer") }}
  {{- include "moorage.clusterIdRule" $ }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{ include "moorage.metadata" (list $ "moorage-scorer") }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: moorage-scorer}
  minReplicas: {{ .Values.services.scorer.minReplicas }}
  maxReplicas: {{ .Values.services.scorer.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 100}
  # A new scorer is busy while it reads the log, and each change moves partitions. So change slowly.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{type: Pods, value: 2, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
