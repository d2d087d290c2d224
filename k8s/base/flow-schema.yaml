# Written by `make generated` from k8s/chart/templates/flow-schema.yaml. Change that, not this.
# An ordinary account's requests share the level workload-low with every operator in the cluster. A renewal that queued
# there under load would cost a leader its Lease, so Lease requests get the level that kube-scheduler's have.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: moorage-leader-election, labels: {app.kubernetes.io/part-of: moorage}}
spec:
  priorityLevelConfiguration: {name: leader-election}
  # Lower wins. Kubernetes' own schemas for leader election have 100 and 200, and that for all accounts has 9000.
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: "moorage-system", name: "*"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["moorage-system"]
          verbs: [get, create, update]
