apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-flavor-assigner
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flavor-assigner}
spec:
  # A leader and a warm standby.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flavor-assigner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flavor-assigner}
    spec:
      serviceAccountName: moorage-flavor-assigner
      containers:
        - name: moorage
          args: [run, flavor-assigner]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-flavor-assigner}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flavor-assigner}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-flavor-assigner}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-flavor-assigner}
rules:
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-flavor-assigner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-flavor-assigner}
subjects: [{kind: ServiceAccount, name: moorage-flavor-assigner, namespace: moorage-system}]
---
# Made here, because a right to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: moorage-flavor-assigner}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-flavor-assigner}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [moorage-flavor-assigner]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-flavor-assigner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-flavor-assigner}
subjects: [{kind: ServiceAccount, name: moorage-flavor-assigner, namespace: moorage-system}]
