# Written by `make generated` from k8s/chart/templates/user-roles.yaml. Change that, not this.
# Bound in a namespace, `view` reads its LocalQueues. Bound for the cluster, it reads every kind.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-view
  labels:
    app.kubernetes.io/part-of: moorage
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses, placementprofiles]
    verbs: [get, list, watch]
---
# Whoever may see a namespace's Jobs may see its other workloads, which `moorage get` and `explain` read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-view-workloads
  labels:
    app.kubernetes.io/part-of: moorage
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch]}
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs, trainingruntimes, clustertrainingruntimes]
    verbs: [get, list, watch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs, mpijobs]
    verbs: [get, list, watch]
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [get, list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [get, list, watch]}
---
# A LocalQueue can name any ClusterQueue. That one's namespaceSelector decides whose work it admits.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-edit
  labels:
    app.kubernetes.io/part-of: moorage
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [moorage.dev]
    resources: [localqueues]
    verbs: [create, update, patch, delete, deletecollection]
---
# For whoever hands out quota. A PlacementProfile can set any field of any new pod, so it is not included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-queue-admin, labels: {app.kubernetes.io/part-of: moorage}}
rules:
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
