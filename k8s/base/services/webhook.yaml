apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-webhook
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: webhook}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: webhook, moorage.dev/webhook: "true"}
    spec:
      serviceAccountName: moorage-webhook
      containers:
        - name: moorage
          args: [run, webhook]
          ports:
            - {name: webhook, containerPort: 9443}
          # It answers until the API server has stopped calling this pod.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {cpu: "2", memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-webhook}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: webhook}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-webhook}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, resourceflavors, placementprofiles]
    verbs: [list, watch]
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
metadata: {name: moorage-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-webhook}
subjects: [{kind: ServiceAccount, name: moorage-webhook, namespace: moorage-system}]
---
# The webhook fills it. Whoever may create a Secret here can get the token of any account here, so it may not.
apiVersion: v1
kind: Secret
metadata: {name: moorage-webhook-tls}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-webhook}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [moorage-webhook-tls], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-webhook}
subjects: [{kind: ServiceAccount, name: moorage-webhook, namespace: moorage-system}]
