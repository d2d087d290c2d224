{{- $namespace := include "moorage.namespace" $ }}
# The webhook's Service and registrations. The webhook fills in caBundle. See docs/webhook.md.
apiVersion: v1
kind: Service
metadata: {{ include "moorage.metadata" (list $ "moorage-webhook") }}
spec:
  selector:
    moorage.dev/webhook: "true"
  ports:
    - {name: https, port: 443, targetPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{ include "moorage.clusterMetadata" "moorage-webhook" }}
webhooks:
  - name: marked.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    clientConfig: &mutate
      service: {name: moorage-webhook, namespace: {{ quote $namespace }}, port: 443, path: /mutate}
    namespaceSelector: &namespaces {{- include "moorage.servedNamespaces" $ }}
    rules:
      - &new-jobs {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
      - &new-pods {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs]}
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
    matchConditions:
      # It has, or had, a queue label or a stamp, on itself or on a template.
      {{- include "moorage.marked" $ }}
      # Other updates never wait for the webhook: status, finalizers, suspending, and the hold annotation.
      {{- include "moorage.bearsOnQueueing" $ }}

  # A pod or Job that names a profile is never made without it.
  - name: profiles.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    clientConfig: *mutate
    namespaceSelector: *namespaces
    rules: [*new-jobs, *new-pods]
    matchConditions:
      {{- include "moorage.namesAProfile" $ }}
      # A Job's pods have had theirs through its template.
      - name: not-yet-applied
        expression: >-
          !object.metadata.?annotations[?"moorage.dev/applied-profiles"].hasValue() ||
          !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "Job")

  # For a default LocalQueue, for manageJobsWithoutQueueName, and for a profile's podSelector.
  - name: unmarked.moorage.dev
    failurePolicy: Ignore
    timeoutSeconds: 3
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *mutate
    namespaceSelector: *namespaces
    objectSelector: &no-own-label {{- include "moorage.noOwnLabel" $ }}
    rules: [*new-jobs, *new-pods]

  # The four whose names begin with "operated" are for the kinds that have adapters.
  - name: operated.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    clientConfig: *mutate
    namespaceSelector: *namespaces
    rules: &operated-kinds {{- include "moorage.operatedKinds" $ }}
    matchConditions:
      {{- include "moorage.labelledOrStamped" $ }}
      # A RayJob and a TrainJob may copy their marks to what they make, and their operators must never wait.
      - name: new-and-not-an-operators
        expression: >-
          oldObject == null &&
          !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ["RayJob", "TrainJob"])

  # For those with no label, for what an operator makes, and for templates that are written again.
  - name: operated-unmarked.moorage.dev
    failurePolicy: Ignore
    timeoutSeconds: 3
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    clientConfig: *mutate
    namespaceSelector: *namespaces
    rules: *operated-kinds
    matchConditions:
      {{- include "moorage.hasANewSpec" $ }}
      # So that Moorage goes on admitting work while the webhook is down.
      {{- include "moorage.notMoorage" $ }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{ include "moorage.clusterMetadata" "moorage-webhook" }}
webhooks:
  - name: marked.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: &validate
      service: {name: moorage-webhook, namespace: {{ quote $namespace }}, port: 443, path: /validate}
    namespaceSelector: &namespaces {{- include "moorage.servedNamespaces" $ }}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status, pods/binding, bindings, replicationcontrollers]
      - operations: [CREATE, UPDATE]
        apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, jobs/status, cronjobs]
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets, replicasets]
    matchConditions:
      {{- include "moorage.marked" $ }}
      {{- include "moorage.bearsOnQueueing" $ }}
      {{- include "moorage.notMoorage" $ }}

  - name: unmarked.moorage.dev
    failurePolicy: Ignore
    timeoutSeconds: 3
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    objectSelector: &no-own-label {{- include "moorage.noOwnLabel" $ }}
    rules:
      - {operations: [UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
    matchConditions:
      {{- include "moorage.bearsOnQueueing" $ }}
      {{- include "moorage.notMoorage" $ }}

  # Work with no queue label, but with some other key that may be a misspelt or misplaced one of Moorage's.
  - name: mistaken.moorage.dev
    failurePolicy: Ignore
    timeoutSeconds: 3
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    objectSelector: *no-own-label
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods, replicationcontrollers]}
      - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs]}
      - operations: [CREATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets, replicasets]
    matchConditions:
      - name: written-by-a-person
        expression: size(object.metadata.?ownerReferences.orValue([])) == 0
      - name: has-such-a-key
        expression: >-
          [object.?metadata, object.?spec.?template.?metadata, object.?spec.?jobTemplate.?metadata,
           object.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
            [m.?labels, m.?annotations].exists(entries,
              entries.orValue({}).exists(key, key.matches("(?i)moorage|[kq]ueue|openfaas|[.]dev/"))))

  # It only warns, of a template whose pods would be refused or would miss their profile.
  - name: profiles.moorage.dev
    failurePolicy: Ignore
    timeoutSeconds: 3
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    rules:
      - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs]}
      - operations: [CREATE, UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets]
    matchConditions:
      {{- include "moorage.namesAProfile" $ }}

  - name: queues.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [moorage.dev]
        apiVersions: [v1]
        resources: [resourceflavors, topologies, clusterqueues, localqueues, cohorts, workloadpriorityclasses, placementprofiles]

  - name: operated.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    rules: &operated-kinds {{- include "moorage.operatedKinds" $ }}
    matchConditions:
      {{- include "moorage.labelledOrStamped" $ }}
      - name: stamped-resumed-or-moved
        expression: >-
          oldObject != null && ["moorage.dev/admission", "moorage.dev/attempt"].exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
          !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ["RayJob", "TrainJob"]) && (
            oldObject == null ||
            [oldObject, object].map(o,
              o.?spec.?suspend.orValue(false) || o.?spec.?runPolicy.?suspend.orValue(false)) == [true, false] ||
            ["moorage.dev/", "kueue.x-k8s.io/"].exists(prefix,
              ["queue-name", "priority-class", "max-exec-time-seconds"].exists(key,
                object.metadata.?labels[?(prefix + key)] != oldObject.metadata.?labels[?(prefix + key)])))
      {{- include "moorage.notMoorage" $ }}

  # An operator that adds a finalizer may write the spec back in another spelling, so this one cannot be waited for.
  - name: operated-unmarked.moorage.dev
    failurePolicy: Ignore
    timeoutSeconds: 3
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    rules: *operated-kinds
    matchConditions:
      {{- include "moorage.hasANewSpec" $ }}
      {{- include "moorage.notMoorage" $ }}

  # A queue label on a kind that has no adapter, or is not listed above. There are two, since a selector has no "or".
  - name: operators.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    objectSelector:
      matchExpressions:
        - {key: moorage.dev/queue-name, operator: Exists}
    rules: &every-kind
      - {operations: [CREATE, UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Namespaced}
    matchConditions: &newly-labelled-by-an-operator
      - name: an-operators-kind
        expression: >-
          request.kind.group.contains(".") && !(request.kind.group in ["moorage.dev", "kueue.x-k8s.io"]) &&
          !request.kind.group.matches(
            "(^|[.])(admissionregistration|apiextensions|apiregistration|apiserver|authentication|authorization" +
            "|autoscaling|certificates|config|coordination|discovery|events|metrics|networking|node|resource" +
            "|scheduling|storage|storagemigration)[.]k8s[.]io$")
      # Controllers copy a pod's labels to other objects, such as its network endpoint. Those never wait.
      - name: not-copied
        expression: >-
          size(object.metadata.?ownerReferences.orValue([])) == 0 &&
          !["pod-template-hash", "controller-revision-hash", "batch.kubernetes.io/controller-uid",
            "batch.kubernetes.io/job-name", "kueue.x-k8s.io/managed", "io.kubernetes.pod.namespace"
          ].exists(key, object.metadata.?labels[?key].hasValue())
      - name: newly-labelled
        expression: >-
          ["moorage.dev/queue-name", "kueue.x-k8s.io/queue-name"].exists(key,
            object.metadata.?labels[?key].orValue("") != "" &&
            (oldObject == null || oldObject.metadata.?labels[?key].orValue("") == ""))

  - name: operators.kueue.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    objectSelector:
      matchExpressions:
        - {key: kueue.x-k8s.io/queue-name, operator: Exists}
    rules: *every-kind
    matchConditions: *newly-labelled-by-an-operator

  # So that no LocalQueue is deleted before the binder has recorded its budgets, which then outlast it.
  - name: budgets.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    rules:
      - {operations: [DELETE], apiGroups: [moorage.dev], apiVersions: [v1], resources: [localqueues]}
    matchConditions:
      - name: has-budgets
        expression: size(oldObject.spec.?budgets.orValue([])) > 0
      # The deletion of a namespace never waits for Moorage.
      - name: not-with-its-namespace
        expression: >-
          !(request.userInfo.username in
            ["system:serviceaccount:kube-system:namespace-controller", "system:kube-controller-manager"])
