# GPUs through dynamic resource allocation: a whole one, a MIG slice, and shares of one.
# On a cluster the driver makes the DeviceClasses and the ResourceSlices.
apiVersion: v1
kind: Node
metadata: {name: gpu-node}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  extendedResourceName: nvidia.com/gpu
  selectors:
    - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: mig.nvidia.com}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-node}
spec:
  driver: gpu.nvidia.com
  nodeName: gpu-node
  pool: {name: gpu-node, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: {type: {string: gpu}}
      capacity: {memory: {value: 40Gi}}
      allowMultipleAllocations: true
    - name: gpu-1
      attributes: {type: {string: gpu}}
      capacity: {memory: {value: 40Gi}}
      allowMultipleAllocations: true
    - name: gpu-2-mig-0
      attributes: {type: {string: mig}, profile: {string: 3g.20gb}}
    - name: gpu-2-mig-1
      attributes: {type: {string: mig}, profile: {string: 1g.5gb}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: whole}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.nvidia.com}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: slice}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors:
              - cel: {expression: "device.attributes['gpu.nvidia.com'].profile == '1g.5gb'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: share}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            capacity: {requests: {memory: 10Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook-a}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: share}]
  containers:
    - {name: main, image: app, resources: {claims: [{name: gpu}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook-b}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: share}]
  containers:
    - {name: main, image: app, resources: {claims: [{name: gpu}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: inference}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: slice}]
  containers:
    - {name: main, image: app, resources: {claims: [{name: gpu}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: training}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: whole}]
  containers:
    - {name: main, image: app, resources: {claims: [{name: gpu}]}}
