# What every Deployment of Moorage has in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    # An old pod goes only once its replacement has read the log.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # Moorage cannot place the pods that would start it.
      schedulerName: default-scheduler
      priorityClassName: moorage
      nodeSelector: {kubernetes.io/os: linux}
      # Links to its Services would be variables that begin with MOORAGE_, as its own do.
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: moorage}
          matchLabelKeys: [app.kubernetes.io/component, pod-template-hash]
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: moorage
          image: moorage
          imagePullPolicy: IfNotPresent
          command: [moorage]
          envFrom:
            - configMapRef: {name: moorage-env}
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          # It fails when work waits and none is done, and not in an outage. One long step can delay an answer.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/moorage, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: moorage-config}
        # In memory, because the webhook's key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
