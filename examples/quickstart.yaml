# A small cluster to try Moorage on:
#
#   moorage simulate examples/quickstart.yaml
#
# Add --until 10m to stop while two of the training pods still wait for quota.

# Two CPU nodes, cpu-0 and cpu-1.
apiVersion: v1
kind: Node
metadata:
  name: cpu
  annotations: {moorage.dev/simulate-copies: "2"}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
# Two nodes with four GPUs each. The taint keeps other pods off them.
apiVersion: v1
kind: Node
metadata:
  name: gpu
  labels: {accelerator: a100}
  annotations: {moorage.dev/simulate-copies: "2"}
spec:
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: 4}
---
# In no queue, so its pods start as soon as there is room.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx
          resources:
            requests: {cpu: 2, memory: 4Gi}
---
# No node has this much memory. The result says so.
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
# The research team may use four of the eight GPUs at a time.
apiVersion: moorage.dev/v1
kind: ResourceFlavor
metadata: {name: a100}
spec:
  nodeLabels: {accelerator: a100}
---
apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: a100
          resources:
            - {name: cpu, nominalQuota: 16}
            - {name: memory, nominalQuota: 64Gi}
            - {name: nvidia.com/gpu, nominalQuota: 4}
---
apiVersion: moorage.dev/v1
kind: LocalQueue
metadata: {name: gpus, namespace: research}
spec: {clusterQueue: research}
---
# Four half-hour runs of two GPUs each. Two fit the quota, and two wait their turn.
apiVersion: v1
kind: Pod
metadata:
  name: train
  namespace: research
  labels: {moorage.dev/queue-name: gpus}
  annotations:
    moorage.dev/simulate-copies: "4"
    moorage.dev/simulate-runtime: 30m
spec:
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers:
    - name: train
      image: pytorch/pytorch
      resources:
        requests: {cpu: 4, memory: 16Gi}
        limits: {nvidia.com/gpu: 2}
