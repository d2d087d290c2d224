# moorage simulate examples/profiles.yaml
# The function's pods spread over the two tainted TPU boards. The report goes to pi4 alone.
apiVersion: v1
kind: Node
metadata:
  name: tpu
  labels: {kubernetes.io/hostname: tpu}
  annotations: {moorage.dev/simulate-copies: "2"}
spec:
  taints: [{key: example.com/tpu, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 8Gi, pods: 110, example.com/tpu: 2}
---
apiVersion: v1
kind: Node
metadata: {name: pi4}
status:
  allocatable: {cpu: 4, memory: 4Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: pi5}
status:
  allocatable: {cpu: 8, memory: 16Gi, pods: 110}
---
apiVersion: moorage.dev/v1
kind: PlacementProfile
metadata: {name: tpu}
spec:
  podSelector:
    matchLabels: {faas_function: resize}
  podSpec:
    tolerations: [{key: example.com/tpu, operator: Exists}]
    terminationGracePeriodSeconds: 10
    # Without this, pods that ask for an accelerator are packed, and both would go to one board.
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: {faas_function: resize}}
  resources:
    limits: {example.com/tpu: 1}
---
apiVersion: moorage.dev/v1
kind: PlacementProfile
metadata: {name: on-pi4}
spec:
  podSpec:
    nodeName: pi4
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: resize}
spec:
  replicas: 2
  selector:
    matchLabels: {faas_function: resize}
  template:
    metadata:
      labels: {faas_function: resize}
    spec:
      containers:
        - {name: resize, image: example.com/resize, resources: {requests: {cpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
  annotations: {moorage.dev/profile: on-pi4}
spec:
  containers:
    - {name: report, image: example.com/report, resources: {requests: {cpu: 1}}}
