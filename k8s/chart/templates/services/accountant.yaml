{{- if include "moorage.onKafka" $ }}
{{- include "moorage.service" (list $ "accountant") }}
{{- include "moorage.clusterRole" (list $ "accountant") }}
  {{- include "moorage.clusterIdRule" $ }}
{{- end }}
