apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-scorer
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: scorer}
spec:
  # No replicas, or each apply would fight the autoscaler.
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: scorer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: scorer}
    spec:
      serviceAccountName: moorage-scorer
      containers:
        - name: moorage
          args: [run, scorer]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: moorage-scorer}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: moorage-scorer}
  minReplicas: 2
  # Scorers beyond the partitions of the topic `requests`, 12 by default, would have no work.
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 100}
  # A new scorer is busy while it reads the log, and each change moves partitions. So change slowly.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
      policies: [{type: Pods, value: 2, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-scorer}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: scorer}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-scorer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-scorer}
rules:
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-scorer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-scorer}
subjects: [{kind: ServiceAccount, name: moorage-scorer, namespace: moorage-system}]
