# Bound in a namespace, `view` reads its LocalQueues. Bound for the cluster, it reads every kind.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses, placementprofiles]
    verbs: [get, list, watch]
---
# A LocalQueue can name any ClusterQueue. That one's namespaceSelector decides whose work it admits.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [moorage.dev]
    resources: [localqueues]
    verbs: [create, update, patch, delete, deletecollection]
---
# For whoever hands out quota. A PlacementProfile can set any field of any new pod, so it is not included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-queue-admin
rules:
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
