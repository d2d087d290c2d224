{{- include "moorage.service" (list $ "watcher") }}
{{- include "moorage.lease" (list $ "watcher") }}
{{- include "moorage.clusterRole" (list $ "watcher") }}
  - apiGroups: [""]
    resources:
      - nodes
      - namespaces
      - pods
      - services
      - limitranges
      - resourcequotas
      - replicationcontrollers
      - persistentvolumeclaims
      - persistentvolumes
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, deviceclasses, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [moorage.dev]
    resources: [localqueues, clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses, placementprofiles]
    verbs: [list, watch]
  # Only those that the binder has made are read.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, watch]}
  # The operators' kinds that are built in.
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs, trainingruntimes, clustertrainingruntimes]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs, mpijobs]
    verbs: [list, watch]
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  # To learn that the API server denies a Job's pods, and when that may have ended. Only FailedCreate Events are read.
  - {apiGroups: [""], resources: [events, serviceaccounts], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - validatingwebhookconfigurations
      - mutatingwebhookconfigurations
    verbs: [list, watch]
  {{- include "moorage.clusterIdRule" $ }}
  {{- include "moorage.ownKindRules" (list $ "list, watch") }}
