apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-watcher
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
spec:
  # A leader and a warm standby.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
    spec:
      serviceAccountName: moorage-watcher
      containers:
        - name: moorage
          args: [run, watcher]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-watcher}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-watcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-watcher}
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
    resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates]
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
metadata: {name: moorage-watcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-watcher}
subjects: [{kind: ServiceAccount, name: moorage-watcher, namespace: moorage-system}]
---
# Made here, because a right to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: moorage-watcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-watcher}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [moorage-watcher]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-watcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-watcher}
subjects: [{kind: ServiceAccount, name: moorage-watcher, namespace: moorage-system}]
