# Run with --until 7d. Small Jobs keep a large one waiting. Right, under Backfill: it starts once the Jobs that it found running have ended.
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
  policies:
    queueOrder: {name: Ageing}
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
  name: hero
  labels: {moorage.dev/queue-name: a}
  annotations: {moorage.dev/simulate-submit: 70m, moorage.dev/simulate-runtime: 1h}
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
kind: CronJob
metadata:
  name: small
  labels: {moorage.dev/queue-name: a}
  annotations: {moorage.dev/simulate-runtime: 90m}
spec:
  schedule: 0 * * * *
  jobTemplate:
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
