{{/*
The webhook trusts every account in Moorage's namespace, so that must be its own. `default`, which is where Helm goes
when it is given no namespace, therefore stands for moorage-system.
*/}}
{{- define "moorage.namespace" -}}
{{ eq .Release.Namespace "default" | ternary "moorage-system" .Release.Namespace }}
{{- end }}

{{/*
Empty if the Namespace is not the chart's to make. Helm refuses an object that someone else made, so one that you made
beforehand stays yours. So does the one from Helm 3's --create-namespace, which only Helm 4 lets a chart make as well.
*/}}
{{- define "moorage.ownsNamespace" -}}
{{- $name := include "moorage.namespace" . }}
{{- with lookup "v1" "Namespace" "" $name }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/part-of" "" .) "moorage" }}true{{ end }}
{{- else }}
{{- if or (ne $name .Release.Namespace) (not (hasPrefix "v3." .Capabilities.HelmVersion.Version)) }}true{{ end }}
{{- end }}
{{- end }}

{{/* The metadata of an object in that namespace. Takes the root and the object's name. */}}
{{- define "moorage.metadata" -}}
{name: {{ index . 1 }}, namespace: {{ include "moorage.namespace" (first .) | quote }}, labels: {app.kubernetes.io/part-of: moorage}}
{{- end }}

{{/* The metadata of an object in no namespace. Takes its name. */}}
{{- define "moorage.clusterMetadata" -}}
{name: {{ . }}, labels: {app.kubernetes.io/part-of: moorage}}
{{- end }}

{{/* Empty in the single pod. */}}
{{- define "moorage.onKafka" -}}
{{ if ne .Values.mode "single-pod" }}true{{ end }}
{{- end }}

{{/* The Configuration's workloadKinds, as a JSON list of their groups, versions and plurals. */}}
{{- define "moorage.ownKinds" -}}
{{- $kinds := list }}
{{- range .Values.configuration.workloadKinds }}
{{- $plural := .plural | default (printf "%ss" (lower .kind)) }}
{{- $kinds = append $kinds (dict "group" (dir .apiVersion) "version" (base .apiVersion) "plural" $plural) }}
{{- end }}
{{- toJson $kinds }}
{{- end }}
