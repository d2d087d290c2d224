# Written by `make generated` from k8s/chart/templates/services/console.yaml. Change that, not this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: moorage-console, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  podSelector:
    matchLabels: {moorage.dev/console: "true"}
  policyTypes: [Ingress]
  ingress:
    # From the namespace of a proxy, or of those who call it themselves.
    - from:
        - namespaceSelector:
            matchLabels: {moorage.dev/console: "true"}
      ports: [{port: console}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-console, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: console}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-console, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-console, labels: {app.kubernetes.io/part-of: moorage}}
rules:
  # To learn who a caller is, and what they may see. All that it shows comes from the log.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-console, labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-console}
subjects: [{kind: ServiceAccount, name: moorage-console, namespace: "moorage-system"}]
---
# Until the console has a certificate or a proxy it listens on loopback, where only kubectl port-forward reaches it.
apiVersion: v1
kind: Service
metadata: {name: moorage-console, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  selector: {moorage.dev/console: "true"}
  ports:
    - {name: console, port: 8090, targetPort: console}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-console
  namespace: "moorage-system"
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: console, app.kubernetes.io/part-of: moorage}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: console}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: console, moorage.dev/console: "true"}
      annotations:
        prometheus.io/port: "9090"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: moorage-console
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
          args: [run, console]
          envFrom: [{configMapRef: {name: moorage-env}}]
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: console, containerPort: 8090}
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 384Mi
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/moorage, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: history, mountPath: /var/tmp}
      volumes:
        - {name: config, configMap: {name: moorage-config}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        - {name: history, emptyDir: {}}
