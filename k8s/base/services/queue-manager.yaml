apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-queue-manager
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: queue-manager}
spec:
  # A leader and a warm standby.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: queue-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: queue-manager}
    spec:
      serviceAccountName: moorage-queue-manager
      containers:
        - name: moorage
          args: [run, queue-manager]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-queue-manager}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: queue-manager}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-queue-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-queue-manager}
rules:
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-queue-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-queue-manager}
subjects: [{kind: ServiceAccount, name: moorage-queue-manager, namespace: moorage-system}]
---
# Made here, because a right to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: moorage-queue-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-queue-manager}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [moorage-queue-manager]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-queue-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-queue-manager}
subjects: [{kind: ServiceAccount, name: moorage-queue-manager, namespace: moorage-system}]
