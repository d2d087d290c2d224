{{/* Unless it says otherwise, each of these takes the root and a service's name. */}}

{{/* The single pod has one account, with the roles of every service that it runs. */}}
{{- define "moorage.subjects" -}}
{{- $ := first . }}{{ $account := include "moorage.onKafka" $ | empty | ternary "moorage" (print "moorage-" (index . 1)) -}}
[{kind: ServiceAccount, name: {{ $account }}, namespace: {{ include "moorage.namespace" $ | quote }}}]
{{- end }}

{{/* A ClusterRole and its binding. The role's rules follow it. */}}
{{- define "moorage.clusterRole" }}
{{- $name := print "moorage-" (index . 1) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ include "moorage.clusterMetadata" $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ include "moorage.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ include "moorage.clusterMetadata" $name }}
rules:
{{- end }}

{{/* A Role and its binding. The role's rules follow it. */}}
{{- define "moorage.role" }}
{{- $name := print "moorage-" (index . 1) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ include "moorage.metadata" (list (first .) $name) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ include "moorage.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ include "moorage.metadata" (list (first .) $name) }}
rules:
{{- end }}

{{- define "moorage.lease" }}
{{- $name := print "moorage-" (index . 1) }}
---
# Made here, because a right to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{ include "moorage.metadata" (list (first .) $name) }}
{{- include "moorage.role" . }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
{{- end }}

{{/* The rule that every service on Kafka needs. Takes nothing. */}}
{{- define "moorage.clusterIdRule" }}
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
{{- end }}

{{/* Rules for the Configuration's workloadKinds. Takes the root and the verbs. */}}
{{- define "moorage.ownKindRules" }}
{{- $verbs := index . 1 }}
{{- range include "moorage.ownKinds" (first .) | fromJsonArray }}
  - {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
