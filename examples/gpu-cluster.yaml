# A day on 32 GPUs. Each team has half, and may borrow the other's. Research fills the cluster overnight, so product
# waits all morning for GPUs that are its own. What if it could take them back?
#
#   moorage simulate examples/gpu-cluster.yaml --versus examples/gpu-reclaim.yaml --report what-if.html

apiVersion: v1
kind: Node
metadata:
  name: gpu
  labels: {accelerator: a100}
  annotations: {moorage.dev/simulate-copies: "4"}
status:
  allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: moorage.dev/v1
kind: ResourceFlavor
metadata: {name: a100}
spec:
  nodeLabels: {accelerator: a100}
  costPerHour: {nvidia.com/gpu: 2.5}
---
apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: research}
spec:
  cohortName: company
  namespaceSelector: {}
  queueingStrategy: Backfill
  defaultExecTime: 24h
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]
---
apiVersion: moorage.dev/v1
kind: LocalQueue
metadata: {name: research}
spec: {clusterQueue: research}
---
apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: product}
spec:
  cohortName: company
  namespaceSelector: {}
  queueingStrategy: Backfill
  defaultExecTime: 24h
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]
---
apiVersion: moorage.dev/v1
kind: LocalQueue
metadata: {name: product}
spec: {clusterQueue: product}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  labels: {moorage.dev/queue-name: research}
  annotations:
    moorage.dev/simulate-submit: 0s
    moorage.dev/simulate-runtime: 14h
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels: {moorage.dev/queue-name: research}
  annotations:
    moorage.dev/simulate-submit: 1h
    moorage.dev/simulate-runtime: 7h
    moorage.dev/simulate-copies: "4"
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ablation
  labels: {moorage.dev/queue-name: research}
  annotations:
    moorage.dev/simulate-submit: 10h
    moorage.dev/simulate-runtime: 5h
    moorage.dev/simulate-copies: "4"
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  labels: {moorage.dev/queue-name: product}
  annotations:
    moorage.dev/simulate-submit: 4h
    moorage.dev/simulate-runtime: 90m
    moorage.dev/simulate-copies: "3"
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  labels: {moorage.dev/queue-name: product}
  annotations:
    moorage.dev/simulate-submit: 6h30m
    moorage.dev/simulate-runtime: 40m
    moorage.dev/simulate-copies: "4"
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: retrain
  labels: {moorage.dev/queue-name: product}
  annotations:
    moorage.dev/simulate-submit: 13h
    moorage.dev/simulate-runtime: 2h
    moorage.dev/simulate-copies: "2"
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
