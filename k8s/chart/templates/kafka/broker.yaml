{{- if eq .Values.mode "bundled-kafka" }}
apiVersion: v1
kind: Service
metadata: {{ include "moorage.metadata" (list $ "moorage-kafka") }}
spec:
  clusterIP: None
  # Or clients would cache that the name does not exist.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: kafka}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: moorage-kafka
  namespace: {{ include "moorage.namespace" $ | quote }}
  labels: {app.kubernetes.io/name: kafka, app.kubernetes.io/part-of: moorage}
spec:
  serviceName: moorage-kafka
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: kafka}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kafka}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/kafka/config.yaml") $ | sha256sum | quote }}
    spec:
      {{- include "moorage.placement" $ }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # Both call Java themselves, because the image's scripts write to its root file system.
      initContainers:
        - name: format
          image: &image {{ quote .Values.bundledKafka.image }}
          command: [java, -cp, /opt/kafka/libs/*, kafka.tools.StorageTool]
          args:
            - format
            - --ignore-formatted
            - --cluster-id=bW9vcmFnZS1idW5kbGVkLg
            - --config=/etc/moorage-kafka/server.properties
          resources: &resources {{- toYaml .Values.bundledKafka.resources | nindent 12 }}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: data, mountPath: /var/lib/kafka/data}
            - {name: config, mountPath: /etc/moorage-kafka, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: kafka
          image: *image
          command:
            - java
            - -Xmx768m
            - -XX:+ExitOnOutOfMemoryError
            - -Dorg.apache.logging.log4j.level=INFO
            - -cp
            - /opt/kafka/libs/*
            - kafka.Kafka
          args: [/etc/moorage-kafka/server.properties]
          ports:
            - {name: kafka, containerPort: 9092}
          # After a crash it checks its logs before it listens.
          startupProbe:
            tcpSocket: {port: kafka}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            tcpSocket: {port: kafka}
            failureThreshold: 6
          readinessProbe:
            tcpSocket: {port: kafka}
          resources: *resources
          securityContext: *restricted
          volumeMounts: *mounts
      volumes:
        - name: config
          configMap: {name: moorage-kafka}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
  # Kubernetes keeps the claim, and so the history, when the StatefulSet is deleted.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.bundledKafka.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.bundledKafka.storage }}}
{{- end }}
