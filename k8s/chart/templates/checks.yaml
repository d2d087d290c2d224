{{- /* What values.schema.json cannot see, or could not explain. It makes no object. */}}
{{- $namespace := include "moorage.namespace" $ }}
{{- $alone := "Moorage needs a namespace of its own, such as moorage-system, since its webhook trusts every account there" }}
{{- if hasPrefix "kube-" $namespace }}
{{- fail (printf "%s is Kubernetes' own. %s" $namespace $alone) }}
{{- end }}
{{- if .Release.IsInstall }}
{{- range (lookup "v1" "Pod" $namespace "").items }}
{{- if ne (dig "spec" "priorityClassName" "" .) "moorage" }}
{{- fail (printf "the namespace %s has the pod %s. %s" $namespace .metadata.name $alone) }}
{{- end }}
{{- end }}
{{- end }}

{{- range keys (pick (.Values.configuration.webhook | default dict) "address" "port" "namespace" "serviceName") }}
{{- fail (printf "configuration.webhook.%s is the chart's to set, since its Service and registrations must agree" .) }}
{{- end }}
{{- if hasKey .Values.configuration "console" }}
{{- fail "configuration.console is the chart's to set: use console.enabled, console.tlsSecretName and console.behindProxy" }}
{{- end }}
{{- range keys (pick .Values.env "MOORAGE_BUS" "MOORAGE_CONFIG" "MOORAGE_LISTEN") }}
{{- fail (printf "env.%s is the chart's to set: use mode, existingKafka.brokers, configuration or listenAddress" .) }}
{{- end }}
{{- if hasKey .Values.files "moorage.yaml" }}
{{- fail "files cannot replace moorage.yaml: put its fields under configuration" }}
{{- end }}
{{- if and (eq .Values.mode "bundled-kafka") (not .Values.networkPolicies.enabled) }}
{{- fail "bundled-kafka needs networkPolicies.enabled: its broker has no password, and they are its only guard" }}
{{- end }}
{{- if gt (int .Values.services.scorer.minReplicas) (int .Values.services.scorer.maxReplicas) }}
{{- fail "services.scorer.minReplicas is above its maxReplicas" }}
{{- end }}
