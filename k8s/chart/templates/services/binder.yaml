{{- $namespace := include "moorage.namespace" $ }}
{{- include "moorage.service" (list $ "binder") }}
{{- include "moorage.lease" (list $ "binder") }}
{{- include "moorage.clusterRole" (list $ "binder") }}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  # To add what a flavor asks for, and to evict.
  - {apiGroups: [""], resources: [pods], verbs: [patch, delete]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  # To allocate devices. A claim is made and deleted only for extended resources, and is read and updated only if its
  # opaque parameters make a patch fail. Kubernetes 1.36 and later also ask for the last rule.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, get, update, patch, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [get, update, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  # To keep autoscalers off reserved nodes. The policy below lets it do no more than that.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs, jobs/status], verbs: [patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [patch]}
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [patch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs, mpijobs]
    verbs: [patch]
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [patch]}
  - {apiGroups: [moorage.dev], resources: [localqueues/status, clusterqueues/status, cohorts/status], verbs: [patch]}
  # To ask an autoscaler for a workload's nodes.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [create, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- include "moorage.clusterIdRule" $ }}
  {{- include "moorage.ownKindRules" (list $ "patch") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ include "moorage.clusterMetadata" "moorage-binder" }}
spec:
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [nodes]}
  matchConditions:
    - name: by-moorage
      expression: request.userInfo.username.startsWith("system:serviceaccount:{{ $namespace }}:")
  variables:
    - name: own
      expression: >-
        ["moorage.dev/reserved", "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"]
  validations:
    - message: Moorage may change only the annotations that keep autoscalers from removing a node
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        [object, oldObject].all(o, o.metadata.?annotations.orValue({}).all(key,
          key in variables.own || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ include "moorage.clusterMetadata" "moorage-binder" }}
spec:
  policyName: moorage-binder
  validationActions: [Deny]
