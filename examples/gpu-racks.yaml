# Three racks of two nodes, with eight GPUs on each node. A training run takes both racks of one block, and a notebook
# two GPUs of the third. A second run then waits, though there is quota for it, until one rack can hold it.
#
#   moorage simulate examples/gpu-racks.yaml

apiVersion: v1
kind: Node
metadata:
  name: rack1
  labels: {accelerator: h100, example.com/block: a, example.com/rack: r1, kubernetes.io/hostname: rack1}
  annotations: {moorage.dev/simulate-copies: "2"}
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: rack2
  labels: {accelerator: h100, example.com/block: a, example.com/rack: r2, kubernetes.io/hostname: rack2}
  annotations: {moorage.dev/simulate-copies: "2"}
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: rack3
  labels: {accelerator: h100, example.com/block: b, example.com/rack: r3, kubernetes.io/hostname: rack3}
  annotations: {moorage.dev/simulate-copies: "2"}
spec:
  taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
status:
  allocatable: {cpu: 96, memory: 1Ti, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: moorage.dev/v1
kind: Topology
metadata: {name: network}
spec:
  levels:
    - nodeLabel: example.com/block
    - nodeLabel: example.com/rack
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: moorage.dev/v1
kind: ResourceFlavor
metadata: {name: h100}
spec:
  nodeLabels: {accelerator: h100}
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  topologyName: network
---
apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  queueingStrategy: Backfill
  defaultExecTime: 1d
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - {name: cpu, nominalQuota: 576}
            - {name: memory, nominalQuota: 6Ti}
            - {name: nvidia.com/gpu, nominalQuota: 48}
---
apiVersion: moorage.dev/v1
kind: LocalQueue
metadata: {name: research}
spec: {clusterQueue: research}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  labels: {moorage.dev/queue-name: research}
  annotations: {moorage.dev/simulate-runtime: 6h}
spec:
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            metadata:
              annotations:
                moorage.dev/podset-required-topology: example.com/block
                moorage.dev/podset-slice-required-topology: example.com/rack
                moorage.dev/podset-slice-size: "2"
            spec:
              containers:
                - name: main
                  image: trainer
                  resources: {limits: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels: {moorage.dev/queue-name: research}
  annotations: {moorage.dev/simulate-submit: 10m, moorage.dev/simulate-runtime: 2h}
spec:
  containers: [{name: main, image: jupyter, resources: {limits: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}}}]
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: tune
  labels: {moorage.dev/queue-name: research}
  annotations: {moorage.dev/simulate-submit: 20m, moorage.dev/simulate-runtime: 1h}
spec:
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            metadata:
              annotations: {moorage.dev/podset-required-topology: example.com/rack}
            spec:
              containers:
                - name: main
                  image: trainer
                  resources: {limits: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 7}}
