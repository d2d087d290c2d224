# Written by `make generated` from k8s/chart/templates/services/webhook.yaml. Change that, not this.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-webhook, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: webhook}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-webhook, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
---
# The webhook fills it. Whoever may create a Secret here can get the token of any account here, so it may not.
apiVersion: v1
kind: Secret
metadata: {name: moorage-webhook-tls, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-webhook, labels: {app.kubernetes.io/part-of: moorage}}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, resourceflavors, placementprofiles]
    verbs: [list, watch]
  # To warn of a misspelt priority class.
  - {apiGroups: [moorage.dev], resources: [workloadpriorityclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  # To learn who may change a LocalQueue's budgets, and whether those have been recorded.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [moorage.dev], resources: [clusterqueues], verbs: [get]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get]}
  # To find the queued object that owns new work, a pod's PodGroup and a TrainJob's runtime.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs, trainingruntimes, clustertrainingruntimes]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs, mpijobs]
    verbs: [get]
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [get]}
  # To fill in caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [moorage-webhook]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-webhook, labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-webhook}
subjects: [{kind: ServiceAccount, name: moorage-webhook, namespace: "moorage-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-webhook, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [moorage-webhook-tls], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-webhook, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-webhook}
subjects: [{kind: ServiceAccount, name: moorage-webhook, namespace: "moorage-system"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-webhook
  namespace: "moorage-system"
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: webhook, app.kubernetes.io/part-of: moorage}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: webhook}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: webhook, moorage.dev/webhook: "true"}
      annotations:
        prometheus.io/port: "9090"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: moorage-webhook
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
          args: [run, webhook]
          envFrom: [{configMapRef: {name: moorage-env}}]
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: webhook, containerPort: 9443}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources:
            limits:
              cpu: "2"
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 192Mi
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
