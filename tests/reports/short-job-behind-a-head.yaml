# A Job that promises 5 minutes waits 11 hours beside 8 idle GPUs. Right, under Backfill: it starts at once, and the head no later.
apiVersion: v1
kind: Node
metadata:
  name: n
  labels: {kubernetes.io/hostname: n}
  annotations: {moorage.dev/simulate-copies: '2'}
status:
  allocatable: {cpu: '96', memory: 1Ti, pods: '110', nvidia.com/gpu: '8'}
  capacity: {cpu: '96', memory: 1Ti, pods: '110', nvidia.com/gpu: '8'}
---
apiVersion: moorage.dev/v1
kind: ResourceFlavor
metadata: {name: f}
spec: {}
---
apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: a}
spec:
  namespaceSelector: {}
  queueingStrategy: Backfill
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: f
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 16}
---
apiVersion: moorage.dev/v1
kind: LocalQueue
metadata: {name: a}
spec: {clusterQueue: a}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: running
  labels: {moorage.dev/queue-name: a, moorage.dev/max-exec-time-seconds: '36100'}
  annotations: {moorage.dev/simulate-runtime: 10h}
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: c
        image: x
        resources:
          limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hero
  labels: {moorage.dev/queue-name: a}
  annotations: {moorage.dev/simulate-submit: 1m, moorage.dev/simulate-runtime: 1h}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: c
        image: x
        resources:
          limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: five-minutes
  labels: {moorage.dev/queue-name: a, moorage.dev/max-exec-time-seconds: '310'}
  annotations: {moorage.dev/simulate-submit: 2m, moorage.dev/simulate-runtime: 5m}
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: c
        image: x
        resources:
          limits: {nvidia.com/gpu: 1}
