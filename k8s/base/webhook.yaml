# Written by `make generated` from k8s/chart/templates/webhook.yaml. Change that, not this.
# The webhook's Service and registrations. The webhook fills in caBundle. See docs/webhook.md.
apiVersion: v1
kind: Service
metadata: {name: moorage-webhook, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  selector:
    moorage.dev/webhook: "true"
  ports:
    - {name: https, port: 443, targetPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: moorage-webhook, labels: {app.kubernetes.io/part-of: moorage}}
webhooks:
  - name: marked.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    clientConfig: &mutate
      service: {name: moorage-webhook, namespace: "moorage-system", port: 443, path: /mutate}
    namespaceSelector: &namespaces
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "moorage-system"]}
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
      - name: marked
        expression: >-
          [object, oldObject].exists(o, o != null &&
            [o.?metadata, o.?spec.?template.?metadata, o.?spec.?jobTemplate.?metadata,
             o.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
              m.?labels[?"moorage.dev/queue-name"].hasValue() ||
              m.?labels[?"kueue.x-k8s.io/queue-name"].hasValue() ||
              m.?annotations[?"moorage.dev/admission"].hasValue()))
      # Other updates never wait for the webhook: status, finalizers, suspending, and the hold annotation.
      - name: bears-on-queueing
        expression: >-
          oldObject == null ||
          oldObject.?spec.?suspend.orValue(false) && !object.?spec.?suspend.orValue(false) ||
          oldObject.?spec.?parallelism != object.?spec.?parallelism ||
          [[object, oldObject].map(o,
            [o.?metadata, o.?spec.?template.?metadata, o.?spec.?jobTemplate.?metadata,
             o.?spec.?jobTemplate.?spec.?template.?metadata].map(m,
              ["moorage.dev/", "kueue.x-k8s.io/"].map(prefix,
                ["admission", "attempt", "queue-name", "priority-class", "max-exec-time-seconds",
                 "job-min-parallelism", "pod-group-name", "pod-group-total-count", "pod-suspending-parent"].map(key,
                  [m.?labels[?(prefix + key)], m.?annotations[?(prefix + key)]]))))
          ].all(marks, marks[0] != marks[1])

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
      - name: names-a-profile
        expression: >-
          [object.?metadata, object.?spec.?template.?metadata, object.?spec.?jobTemplate.?metadata,
           object.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
            ["moorage.dev/profile", "com.openfaas.profile"].exists(key, m.?annotations[?key].orValue("") != ""))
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
    objectSelector: &no-own-label
      matchExpressions:
        - {key: moorage.dev/queue-name, operator: DoesNotExist}
    rules: [*new-jobs, *new-pods]

  # The four whose names begin with "operated" are for the kinds that have adapters.
  - name: operated.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    clientConfig: *mutate
    namespaceSelector: *namespaces
    rules: &operated-kinds
      - &job-sets
        {operations: [CREATE, UPDATE], apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets]}
      - {<<: *job-sets, apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainjobs]}
      - <<: *job-sets
        apiGroups: [kubeflow.org]
        apiVersions: [v1]
        resources: [pytorchjobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs,
                    pytorchjobs/scale, jaxjobs/scale, paddlejobs/scale]
      - {<<: *job-sets, apiGroups: [kubeflow.org], apiVersions: [v2beta1], resources: [mpijobs]}
      - {<<: *job-sets, apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters, rayjobs]}
      - {<<: *job-sets, apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets]}
    matchConditions:
      - name: labelled-or-stamped
        expression: >-
          [object, oldObject].exists(o, o != null && (
            o.metadata.?labels[?"moorage.dev/queue-name"].hasValue() ||
            o.metadata.?labels[?"kueue.x-k8s.io/queue-name"].hasValue() ||
            o.metadata.?annotations[?"moorage.dev/admission"].hasValue()))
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
      - name: has-a-new-spec
        expression: oldObject == null || object.?spec != oldObject.?spec
      # So that Moorage goes on admitting work while the webhook is down.
      - name: not-moorage
        expression: '!request.userInfo.username.startsWith("system:serviceaccount:moorage-system:")'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: moorage-webhook, labels: {app.kubernetes.io/part-of: moorage}}
webhooks:
  - name: marked.moorage.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: &validate
      service: {name: moorage-webhook, namespace: "moorage-system", port: 443, path: /validate}
    namespaceSelector: &namespaces
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "moorage-system"]}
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
      - name: marked
        expression: >-
          [object, oldObject].exists(o, o != null &&
            [o.?metadata, o.?spec.?template.?metadata, o.?spec.?jobTemplate.?metadata,
             o.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
              m.?labels[?"moorage.dev/queue-name"].hasValue() ||
              m.?labels[?"kueue.x-k8s.io/queue-name"].hasValue() ||
              m.?annotations[?"moorage.dev/admission"].hasValue()))
      - name: bears-on-queueing
        expression: >-
          oldObject == null ||
          oldObject.?spec.?suspend.orValue(false) && !object.?spec.?suspend.orValue(false) ||
          oldObject.?spec.?parallelism != object.?spec.?parallelism ||
          [[object, oldObject].map(o,
            [o.?metadata, o.?spec.?template.?metadata, o.?spec.?jobTemplate.?metadata,
             o.?spec.?jobTemplate.?spec.?template.?metadata].map(m,
              ["moorage.dev/", "kueue.x-k8s.io/"].map(prefix,
                ["admission", "attempt", "queue-name", "priority-class", "max-exec-time-seconds",
                 "job-min-parallelism", "pod-group-name", "pod-group-total-count", "pod-suspending-parent"].map(key,
                  [m.?labels[?(prefix + key)], m.?annotations[?(prefix + key)]]))))
          ].all(marks, marks[0] != marks[1])
      - name: not-moorage
        expression: '!request.userInfo.username.startsWith("system:serviceaccount:moorage-system:")'

  - name: unmarked.moorage.dev
    failurePolicy: Ignore
    timeoutSeconds: 3
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: *validate
    namespaceSelector: *namespaces
    objectSelector: &no-own-label
      matchExpressions:
        - {key: moorage.dev/queue-name, operator: DoesNotExist}
    rules:
      - {operations: [UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
    matchConditions:
      - name: bears-on-queueing
        expression: >-
          oldObject == null ||
          oldObject.?spec.?suspend.orValue(false) && !object.?spec.?suspend.orValue(false) ||
          oldObject.?spec.?parallelism != object.?spec.?parallelism ||
          [[object, oldObject].map(o,
            [o.?metadata, o.?spec.?template.?metadata, o.?spec.?jobTemplate.?metadata,
             o.?spec.?jobTemplate.?spec.?template.?metadata].map(m,
              ["moorage.dev/", "kueue.x-k8s.io/"].map(prefix,
                ["admission", "attempt", "queue-name", "priority-class", "max-exec-time-seconds",
                 "job-min-parallelism", "pod-group-name", "pod-group-total-count", "pod-suspending-parent"].map(key,
                  [m.?labels[?(prefix + key)], m.?annotations[?(prefix + key)]]))))
          ].all(marks, marks[0] != marks[1])
      - name: not-moorage
        expression: '!request.userInfo.username.startsWith("system:serviceaccount:moorage-system:")'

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
      - name: names-a-profile
        expression: >-
          [object.?metadata, object.?spec.?template.?metadata, object.?spec.?jobTemplate.?metadata,
           object.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
            ["moorage.dev/profile", "com.openfaas.profile"].exists(key, m.?annotations[?key].orValue("") != ""))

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
    rules: &operated-kinds
      - &job-sets
        {operations: [CREATE, UPDATE], apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets]}
      - {<<: *job-sets, apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainjobs]}
      - <<: *job-sets
        apiGroups: [kubeflow.org]
        apiVersions: [v1]
        resources: [pytorchjobs, tfjobs, jaxjobs, xgboostjobs, paddlejobs,
                    pytorchjobs/scale, jaxjobs/scale, paddlejobs/scale]
      - {<<: *job-sets, apiGroups: [kubeflow.org], apiVersions: [v2beta1], resources: [mpijobs]}
      - {<<: *job-sets, apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters, rayjobs]}
      - {<<: *job-sets, apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets]}
    matchConditions:
      - name: labelled-or-stamped
        expression: >-
          [object, oldObject].exists(o, o != null && (
            o.metadata.?labels[?"moorage.dev/queue-name"].hasValue() ||
            o.metadata.?labels[?"kueue.x-k8s.io/queue-name"].hasValue() ||
            o.metadata.?annotations[?"moorage.dev/admission"].hasValue()))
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
      - name: not-moorage
        expression: '!request.userInfo.username.startsWith("system:serviceaccount:moorage-system:")'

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
      - name: has-a-new-spec
        expression: oldObject == null || object.?spec != oldObject.?spec
      - name: not-moorage
        expression: '!request.userInfo.username.startsWith("system:serviceaccount:moorage-system:")'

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
