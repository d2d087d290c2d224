{{- include "moorage.service" (list $ "flavor-assigner") }}
{{- include "moorage.lease" (list $ "flavor-assigner") }}
{{- if include "moorage.onKafka" $ }}
{{- include "moorage.clusterRole" (list $ "flavor-assigner") }}
  {{- include "moorage.clusterIdRule" $ }}
{{- end }}
