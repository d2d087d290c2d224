{{- if not (include "moorage.onKafka" $) }}
{{- include "moorage.deployment" (list $ "all" (merge (dict "replicas" 1) .Values.singlePod)) }}
{{- end }}
