# Written by `make generated` from k8s/chart/templates/services/flavor-assigner.yaml. Change that, not this.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-flavor-assigner, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flavor-assigner}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-flavor-assigner, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-flavor-assigner, labels: {app.kubernetes.io/part-of: moorage}}
rules:
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-flavor-assigner, labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-flavor-assigner}
subjects: [{kind: ServiceAccount, name: moorage-flavor-assigner, namespace: "moorage-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-flavor-assigner, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [moorage-flavor-assigner], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-flavor-assigner, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-flavor-assigner}
subjects: [{kind: ServiceAccount, name: moorage-flavor-assigner, namespace: "moorage-system"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-flavor-assigner
  namespace: "moorage-system"
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flavor-assigner, app.kubernetes.io/part-of: moorage}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flavor-assigner}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flavor-assigner}
      annotations:
        prometheus.io/port: "9090"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: moorage-flavor-assigner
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
          args: [run, flavor-assigner]
          envFrom: [{configMapRef: {name: moorage-env}}]
          ports:
            - {name: metrics, containerPort: 9090}
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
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
---
# Made here, because a right to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: moorage-flavor-assigner, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
