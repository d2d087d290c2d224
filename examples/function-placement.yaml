# Seven replicas of a function: two on one board, three on a class of boards, and the rest on the fastest other node.
#
#   moorage simulate examples/function-placement.yaml
apiVersion: moorage.dev/v1
kind: PlacementProfile
metadata: {name: fast-boards}
spec:
  plugins: {score: {enabled: [{name: NodeMetric, weight: 10}]}}
  pluginConfig: [{name: NodeMetric, args: {annotation: example.com/perf, prefer: Highest}}]
  replicas:
    groupBy: [faas_function, pod-template-hash]
    targets: [{nodeName: pi5-a, count: 2}, {nodeSelector: {model: pi4}, count: 3}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: resize}
spec:
  replicas: 7
  selector: {matchLabels: {faas_function: resize}}
  template:
    metadata:
      labels: {faas_function: resize}
      annotations: {com.openfaas.profile: fast-boards}
    spec:
      containers: [{name: resize, image: resize, resources: {requests: {cpu: 250m, memory: 128Mi}}}]
---
apiVersion: v1
kind: Node
metadata: {name: pi5-a, labels: {model: pi5}, annotations: {example.com/perf: "95"}}
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: pi4-a, labels: {model: pi4}, annotations: {example.com/perf: "40"}}
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: pi4-b, labels: {model: pi4}, annotations: {example.com/perf: "38"}}
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: nuc-a, labels: {model: nuc}, annotations: {example.com/perf: "60"}}
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: nuc-b, labels: {model: nuc}, annotations: {example.com/perf: "85"}}
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}
