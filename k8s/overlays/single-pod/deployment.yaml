# Written by `make generated` from k8s/chart/templates/single-pod.yaml. Change that, not this.
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage
  namespace: "moorage-system"
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: all, app.kubernetes.io/part-of: moorage}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: all}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: all, moorage.dev/webhook: "true", moorage.dev/console: "true"}
      annotations:
        prometheus.io/port: "9090"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: moorage
      schedulerName: default-scheduler
      priorityClassName: moorage
      nodeSelector:
        kubernetes.io/os: linux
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
          image: "moorage"
          imagePullPolicy: IfNotPresent
          command: [moorage]
          args: [run]
          envFrom: [{configMapRef: {name: moorage-env}}]
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: webhook, containerPort: 9443}
            - {name: console, containerPort: 8090}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 512Mi
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/moorage, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: moorage-config}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
