# A change to gpu-cluster.yaml: product takes back what it has lent. Its waits all but vanish, and research pays,
# since evicted work starts again from nothing and the lost GPU-hours are billed.

apiVersion: moorage.dev/v1
kind: ClusterQueue
metadata: {name: product}
spec:
  cohortName: company
  namespaceSelector: {}
  queueingStrategy: Backfill
  defaultExecTime: 24h
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]
