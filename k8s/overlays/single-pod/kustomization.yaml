# One pod and no Kafka, for small and edge clusters. It keeps no history. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moorage-system
labels:
  - pairs: {app.kubernetes.io/part-of: moorage}

resources:
  - ../../base
  - deployment.yaml

patches:
  # The services have no pods or accounts of their own,
  - target: {kind: Deployment|PodDisruptionBudget|ServiceAccount, name: moorage-.*}
    path: delete.yaml
  # and what is only for Kafka goes too.
  - target: {name: moorage-(scorer|auditor|accountant)}
    path: delete.yaml
  - target: {kind: ClusterRole|ClusterRoleBinding, name: moorage-(queue-manager|flavor-assigner)}
    path: delete.yaml
  # The one account gets the roles that are left.
  - target: {kind: RoleBinding|ClusterRoleBinding}
    patch: |
      - {op: replace, path: /subjects/0/name, value: moorage}
