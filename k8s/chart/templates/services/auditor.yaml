{{- if include "moorage.onKafka" $ }}
{{- include "moorage.service" (list $ "auditor") }}
{{- include "moorage.lease" (list $ "auditor") }}
{{- include "moorage.clusterRole" (list $ "auditor") }}
  {{- include "moorage.clusterIdRule" $ }}
{{- end }}
