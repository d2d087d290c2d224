apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-auditor
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: auditor}
spec:
  # A leader and a warm standby.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: auditor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: auditor}
    spec:
      serviceAccountName: moorage-auditor
      containers:
        - name: moorage
          args: [run, auditor]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-auditor}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: auditor}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-auditor}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-auditor}
rules:
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-auditor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-auditor}
subjects: [{kind: ServiceAccount, name: moorage-auditor, namespace: moorage-system}]
---
# Made here, because a right to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: moorage-auditor}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-auditor}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [moorage-auditor]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-auditor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-auditor}
subjects: [{kind: ServiceAccount, name: moorage-auditor, namespace: moorage-system}]
