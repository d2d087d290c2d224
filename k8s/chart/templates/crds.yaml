{{- /* They are templates, because Helm never upgrades what is in a chart's folder crds/. */}}
{{- if .Values.crds.install }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "labels" (dict "app.kubernetes.io/part-of" "moorage") }}
{{- if $.Values.crds.keep }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
