{{/* A service's Deployment, disruption budget and account, on Kafka. Takes the root and the service's name. */}}
{{- define "moorage.service" }}
{{- $ := first . }}{{ $service := index . 1 }}
{{- if include "moorage.onKafka" $ }}
{{- include "moorage.deployment" (list $ $service (get $.Values.services $service)) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "moorage.metadata" (list $ (print "moorage-" $service)) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: {{ $service }}}
{{- end }}
{{- end }}

{{/* Where a pod may run. Takes the root. */}}
{{- define "moorage.placement" }}
      {{- /* Moorage cannot place the pods that would start it. */}}
      schedulerName: default-scheduler
      priorityClassName: moorage
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
{{- end }}

{{/* A Deployment and its account. Takes the root, a service's name or "all", and that one's values. */}}
{{- define "moorage.deployment" }}
{{- $ := first . }}{{ $component := index . 1 }}{{ $own := index . 2 }}
{{- $all := eq $component "all" }}
{{- $name := $all | ternary "moorage" (print "moorage-" $component) }}
{{- $labels := print "app.kubernetes.io/name: moorage, app.kubernetes.io/component: " $component }}
{{- $webhook := or $all (eq $component "webhook") }}
{{- $console := and $.Values.console.enabled (or $all (eq $component "console")) }}
{{- $consoleSecret := and $console $.Values.console.tlsSecretName }}
{{- $kafkaSecret := and (eq $.Values.mode "existing-kafka") (not $webhook) $.Values.existingKafka.secretName }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "moorage.metadata" (list $ $name) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ include "moorage.namespace" $ | quote }}
  labels: { {{- $labels }}, app.kubernetes.io/part-of: moorage}
spec:
  {{- /* The scorer states none, or each upgrade would fight its autoscaler. */}}
  {{- if hasKey $own "replicas" }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels: { {{- $labels }}}
  strategy:
    {{- /* An old pod goes only once its replacement has read the log. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: { {{- $labels }}{{ if $webhook }}, moorage.dev/webhook: "true"{{ end }}{{ if $console }}, moorage.dev/console: "true"{{ end }}}
      annotations:
        {{- /* So that a change of configuration rolls the pods. */}}
        checksum/config: {{ include (print $.Template.BasePath "/config.yaml") $ | sha256sum | quote }}
        {{- merge (dict) $.Values.podAnnotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090") | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "moorage.placement" $ }}
      {{- /* Links to its Services would be variables that begin with MOORAGE_, as its own do. */}}
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: moorage}}
          matchLabelKeys: [app.kubernetes.io/component, pod-template-hash]
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: moorage
          image: {{ list $.Values.image.repository ($own.imageTag | default $.Values.image.tag) | compact | join ":" | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [moorage]
          args: [run{{ if not $all }}, {{ $component }}{{ end }}]
          envFrom: [{configMapRef: {name: moorage-env}}]
          ports:
            - {name: metrics, containerPort: 9090}
            {{- if $webhook }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
            {{- if $console }}
            - {name: console, containerPort: 8090}
            {{- end }}
          {{- if $webhook }}
          {{- /* It answers until the API server has stopped calling this pod. */}}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
          {{- /* It fails when work waits and none is done, and not in an outage. One long step can delay an answer. */}}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            {{- if $kafkaSecret }}
            {{- /* As a folder, so that a new password arrives without a restart. */}}
            - {name: kafka, mountPath: /etc/moorage-kafka, readOnly: true}
            {{- end }}
            - {name: config, mountPath: /etc/moorage, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if eq $component "console" }}
            - {name: history, mountPath: /var/tmp}
            {{- end }}
            {{- if $consoleSecret }}
            - {name: console-tls, mountPath: /etc/moorage-console, readOnly: true}
            {{- end }}
            {{- with $.Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- with $kafkaSecret }}
        - {name: kafka, secret: {secretName: {{ quote . }}}}
        {{- end }}
        - {name: config, configMap: {name: moorage-config}}
        {{- /* In memory, because the webhook's key passes through it. */}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        {{- if eq $component "console" }}
        {{- /* On disk, for the console's index of the history. SQLite looks in /var/tmp before /tmp. */}}
        - {name: history, emptyDir: {}}
        {{- end }}
        {{- with $consoleSecret }}
        - {name: console-tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $.Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
