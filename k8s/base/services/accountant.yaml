apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-accountant
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: accountant}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: accountant}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: accountant}
    spec:
      serviceAccountName: moorage-accountant
      containers:
        - name: moorage
          args: [run, accountant]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-accountant}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: accountant}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-accountant}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-accountant}
rules:
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-accountant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-accountant}
subjects: [{kind: ServiceAccount, name: moorage-accountant, namespace: moorage-system}]
