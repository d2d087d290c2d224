# Written by `make generated` from k8s/chart/templates/services/binder.yaml. Change that, not this.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: moorage-binder, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: binder}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-binder, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-binder, labels: {app.kubernetes.io/part-of: moorage}}
rules:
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
  # Its uid says which cluster the topics belong to.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-binder, labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-binder}
subjects: [{kind: ServiceAccount, name: moorage-binder, namespace: "moorage-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-binder, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [moorage-binder], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-binder, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-binder}
subjects: [{kind: ServiceAccount, name: moorage-binder, namespace: "moorage-system"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-binder
  namespace: "moorage-system"
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: binder, app.kubernetes.io/part-of: moorage}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: binder}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: binder}
      annotations:
        prometheus.io/port: "9090"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: moorage-binder
      schedulerName: default-scheduler
      priorityClassName: moorage
      nodeSelector:
        kubernetes.io/os: linux
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: moorage}}
          matchLabelKeys: [app.kubernetes.io/component, pod-template-hash]
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: moorage
          image: "moorage"
          imagePullPolicy: IfNotPresent
          command: [moorage]
          args: [run, binder]
          envFrom: [{configMapRef: {name: moorage-env}}]
          ports:
            - {name: metrics, containerPort: 9090}
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
            requests:
              cpu: 250m
              memory: 256Mi
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/moorage, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: moorage-config}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
---
# Made here, because a right to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: moorage-binder, namespace: "moorage-system", labels: {app.kubernetes.io/part-of: moorage}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: moorage-binder, labels: {app.kubernetes.io/part-of: moorage}}
spec:
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [nodes]}
  matchConditions:
    - name: by-moorage
      expression: request.userInfo.username.startsWith("system:serviceaccount:moorage-system:")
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
metadata: {name: moorage-binder, labels: {app.kubernetes.io/part-of: moorage}}
spec:
  policyName: moorage-binder
  validationActions: [Deny]
