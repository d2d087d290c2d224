# A small cluster to try Moorage on:
#
#   moorage simulate --story examples/quickstart.yaml
#
# Two teams have four GPUs each. Research borrows the idle four, until product wants them back. While its large Job
# waits, a short one uses the gap. Without --story the result is in figures.

# The taint keeps other pods off it.
apiVersion: v1
kind: Node
metadata:
  name: gpu
  labels: {accelerator: a100}
spec:
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
status:
  allocatable: {cpu: 32, memory: 256Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata: {name: small}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
# In no queue, so it needs only room. No node that it tolerates has this much memory, and the result says so.
apiVersion: v1
kind: Pod
metadata: {name: too-big}
spec:
  containers:
    - name: cache
      image: redis
      resources:
        requests: {memory: 100Gi}
---
# A Job that is given this flavor gets its selector and its toleration.
apiVersion: moorage.dev/v1
kind: ResourceFlavor
metadata: {name: a100}
spec:
  nodeLabels: {accelerator: a100}
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
---
# Queues in one cohort lend each other what they do not use. Under Backfill, the first Job that has to wait gets a
# reservation, for the time when running work's limits make room.
apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: research}
spec:
  cohortName: company
  namespaceSelector: {}
  queueingStrategy: Backfill
  defaultExecTime: 4h
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]
---
apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: product}
spec:
  cohortName: company
  namespaceSelector: {}
  queueingStrategy: Backfill
  defaultExecTime: 4h
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]
---
apiVersion: moorage.dev/v1
kind: LocalQueue
metadata: {name: gpus, namespace: research}
spec: {clusterQueue: research}
---
apiVersion: moorage.dev/v1
kind: LocalQueue
metadata: {name: gpus, namespace: product}
spec: {clusterQueue: product}
---
# An hour on all eight GPUs, so it borrows four.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: research
  labels: {moorage.dev/queue-name: gpus}
  annotations: {moorage.dev/simulate-runtime: 1h}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: pytorch/pytorch
          resources:
            limits: {nvidia.com/gpu: 8}
---
# It comes ten minutes later and is within its own quota, so it preempts the borrower.
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  namespace: product
  labels: {moorage.dev/queue-name: gpus, moorage.dev/max-exec-time-seconds: "3600"}
  annotations: {moorage.dev/simulate-submit: 10m, moorage.dev/simulate-runtime: 30m}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: evaluate
          image: pytorch/pytorch
          resources:
            limits: {nvidia.com/gpu: 4}
---
# It states a limit of 15 minutes, so it may use the GPUs that are reserved for train.
apiVersion: batch/v1
kind: Job
metadata:
  name: debug
  namespace: research
  labels: {moorage.dev/queue-name: gpus, moorage.dev/max-exec-time-seconds: "900"}
  annotations: {moorage.dev/simulate-submit: 15m, moorage.dev/simulate-runtime: 10m}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: debug
          image: pytorch/pytorch
          resources:
            limits: {nvidia.com/gpu: 2}
