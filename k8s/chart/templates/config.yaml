{{- $namespace := include "moorage.namespace" $ }}
{{- $own := dict "webhook" (dict "address" .Values.listenAddress "namespace" $namespace) }}
{{- if .Values.console.enabled }}
{{- $console := dict "port" 8090 }}
{{- if .Values.console.tlsSecretName }}
{{- $_ := merge $console (dict "address" .Values.listenAddress "certFile" "/etc/moorage-console/tls.crt" "keyFile" "/etc/moorage-console/tls.key") }}
{{- end }}
{{- if .Values.console.behindProxy }}
{{- $_ := merge $console (dict "address" .Values.listenAddress "behindProxy" true) }}
{{- end }}
{{- $_ := set $own "console" $console }}
{{- end }}
{{- $host := contains ":" .Values.listenAddress | ternary (printf "[%s]" .Values.listenAddress) .Values.listenAddress }}
{{- $env := dict "MOORAGE_CONFIG" "/etc/moorage/moorage.yaml" "MOORAGE_LISTEN" (print $host ":9090") "MOORAGE_LOG_FORMAT" "json" }}
{{- if eq .Values.mode "bundled-kafka" }}
{{- $_ := set $env "MOORAGE_BUS" (printf "kafka://moorage-kafka.%s.svc:9092" $namespace) }}
{{- else if eq .Values.mode "existing-kafka" }}
{{- $_ := set $env "MOORAGE_BUS" (print "kafka://" (join "," .Values.existingKafka.brokers)) }}
{{- $_ := set $own "kafka" (pick .Values.existingKafka "tls" "sasl") }}
{{- /* It is the default, and is written out because each Kubernetes cluster on one Kafka needs a prefix of its own. */}}
{{- $_ := set $own "topicPrefix" "moorage." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "moorage.metadata" (list $ "moorage-config") }}
data:
  moorage.yaml: |
    apiVersion: moorage.dev/v1
    kind: Configuration
    {{- mergeOverwrite (deepCopy $own) (omit .Values.configuration "apiVersion" "kind") | toYaml | nindent 4 }}
    {{- with omit .Values.schedulerConfiguration "apiVersion" "kind" }}
    ---
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .Values.files }}{{ toYaml . | nindent 2 }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ include "moorage.metadata" (list $ "moorage-env") }}
data: {{- mergeOverwrite $env .Values.env | toYaml | nindent 2 }}
