{{/* What the webhook's two registrations share. Each takes the root. */}}

{{- define "moorage.marked" }}
      - name: marked
        expression: >-
          [object, oldObject].exists(o, o != null &&
            [o.?metadata, o.?spec.?template.?metadata, o.?spec.?jobTemplate.?metadata,
             o.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
              m.?labels[?"moorage.dev/queue-name"].hasValue() ||
              m.?labels[?"kueue.x-k8s.io/queue-name"].hasValue() ||
              m.?annotations[?"moorage.dev/admission"].hasValue()))
{{- end }}

{{- define "moorage.bearsOnQueueing" }}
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
{{- end }}

{{- define "moorage.namesAProfile" }}
      - name: names-a-profile
        expression: >-
          [object.?metadata, object.?spec.?template.?metadata, object.?spec.?jobTemplate.?metadata,
           object.?spec.?jobTemplate.?spec.?template.?metadata].exists(m,
            ["moorage.dev/profile", "com.openfaas.profile"].exists(key, m.?annotations[?key].orValue("") != ""))
{{- end }}

{{- define "moorage.labelledOrStamped" }}
      - name: labelled-or-stamped
        expression: >-
          [object, oldObject].exists(o, o != null && (
            o.metadata.?labels[?"moorage.dev/queue-name"].hasValue() ||
            o.metadata.?labels[?"kueue.x-k8s.io/queue-name"].hasValue() ||
            o.metadata.?annotations[?"moorage.dev/admission"].hasValue()))
{{- end }}

{{- define "moorage.hasANewSpec" }}
      - name: has-a-new-spec
        expression: oldObject == null || object.?spec != oldObject.?spec
{{- end }}

{{- define "moorage.notMoorage" }}
      - name: not-moorage
        expression: '!request.userInfo.username.startsWith("system:serviceaccount:{{ include "moorage.namespace" $ }}:")'
{{- end }}

{{- define "moorage.servedNamespaces" }}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ include "moorage.namespace" $ | quote }}]}
{{- end }}

{{- define "moorage.noOwnLabel" }}
      matchExpressions:
        - {key: moorage.dev/queue-name, operator: DoesNotExist}
{{- end }}

{{- define "moorage.operatedKinds" }}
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
      {{- range include "moorage.ownKinds" $ | fromJsonArray }}
      - {<<: *job-sets, apiGroups: [{{ .group }}], apiVersions: [{{ .version }}], resources: [{{ .plural }}, {{ .plural }}/scale]}
      {{- end }}
{{- end }}
