{{- include "moorage.service" (list $ "queue-manager") }}
{{- include "moorage.lease" (list $ "queue-manager") }}
{{- if include "moorage.onKafka" $ }}
{{- include "moorage.clusterRole" (list $ "queue-manager") }}
  {{- include "moorage.clusterIdRule" $ }}
{{- end }}
