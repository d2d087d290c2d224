# Written by `make generated` from k8s/chart/templates/services/watcher.yaml. Change that, not this.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-watcher, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-watcher, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-watcher, labels: {app.kubernetes.io/part-of: moorage}}
rules:
  - apiGroups: [""]
    resources:
      - nodes
      - namespaces
      - pods
      - services
      - limitranges
      - resourcequotas
      - replicationcontrollers
      - persistentvolumeclaims
      - persistentvolumes
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses, placementprofiles]
    verbs: [list, watch]
  # Only those that the binder has made are read.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, watch]}
  # The operators' kinds that are built in.
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs, trainingruntimes, clustertrainingruntimes]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs, mpijobs]
    verbs: [list, watch]
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  # To learn that the API server denies a Job's pods, and when that may have ended. Only FailedCreate Events are read.
  - {apiGroups: [""], resources: [events, serviceaccounts], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - validatingwebhookconfigurations
      - mutatingwebhookconfigurations
    verbs: [list, watch]
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-watcher, labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-watcher}
subjects: [{kind: ServiceAccount, name: moorage-watcher, namespace: "moorage-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-watcher, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [moorage-watcher], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-watcher, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-watcher}
subjects: [{kind: ServiceAccount, name: moorage-watcher, namespace: "moorage-system"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-watcher
  namespace: "moorage-system"
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher, app.kubernetes.io/part-of: moorage}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
      annotations:
        prometheus.io/port: "9090"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: moorage-watcher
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
          args: [run, watcher]
          envFrom: [{configMapRef: {name: moorage-env}}]
          ports:
            - {name: metrics, containerPort: 9090}
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: 250m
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
metadata: {name: moorage-watcher, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
