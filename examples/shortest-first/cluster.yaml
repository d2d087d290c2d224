# Quota for one Job at a time. The long one comes first, and runs last.
apiVersion: v1
kind: Node
metadata: {name: worker}
status: {allocatable: {cpu: 8, memory: 32Gi, pods: 110}}
---
apiVersion: moorage.dev/v1
kind: ResourceFlavor
metadata: {name: standard}
---
apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu]
      flavors: [{name: standard, resources: [{name: cpu, nominalQuota: 4}]}]
  policies:
    queueOrder: {name: ShortestFirst, args: {defaultSeconds: 7200}}
---
apiVersion: moorage.dev/v1
kind: LocalQueue
metadata: {name: team}
spec: {clusterQueue: team}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: long
  labels: {moorage.dev/queue-name: team, moorage.dev/max-exec-time-seconds: "3600"}
  annotations: {moorage.dev/simulate-runtime: 50m}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 4}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: short
  labels: {moorage.dev/queue-name: team, moorage.dev/max-exec-time-seconds: "300"}
  annotations: {moorage.dev/simulate-runtime: 4m}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 4}}}]
