{{- include "moorage.service" (list $ "webhook") }}
{{- include "moorage.clusterRole" (list $ "webhook") }}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, resourceflavors, placementprofiles]
    verbs: [list, watch]
  # To warn of a misspelt priority class.
  - {apiGroups: [moorage.dev], resources: [workloadpriorityclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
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
  {{- include "moorage.ownKindRules" (list $ "get") }}
---
# The webhook fills it. Whoever may create a Secret here can get the token of any account here, so it may not.
apiVersion: v1
kind: Secret
metadata: {{ include "moorage.metadata" (list $ "moorage-webhook-tls") }}
{{- include "moorage.role" (list $ "webhook") }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [moorage-webhook-tls], verbs: [get, update]}
