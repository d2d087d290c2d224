"""Configurations that kube-scheduler rejects, each with what Moorage says of it."""

from tests.config.documents import SCHEDULER, added, args, off, on, plugins, ratio, scheduler, spread, strategy

MISTAKES = {
    "not apiVersion 'kubescheduler.config.k8s.io/v1beta3'": SCHEDULER
    | {"apiVersion": "kubescheduler.config.k8s.io/v1beta3"},
    "unknown field 'metadata'": scheduler(metadata={"name": "a"}),
    "unknown field 'percentageOfNodeToScore' (did you mean percentageOfNodesToScore?)": scheduler(
        percentageOfNodeToScore=5
    ),
    ": percentageOfNodesToScore: ": scheduler(percentageOfNodesToScore=101),
    "profiles[0].percentageOfNodesToScore: ": scheduler(profiles=[{"percentageOfNodesToScore": "50"}]),
    "parallelism: ": scheduler(parallelism=0),
    "podInitialBackoffSeconds: ": scheduler(podInitialBackoffSeconds=0),
    "podMaxBackoffSeconds: 10 is less than podInitialBackoffSeconds": scheduler(podInitialBackoffSeconds=11),
    "clientConnection.burst: ": scheduler(clientConnection={"burst": -1}),
    "leaseDuration: must be longer than renewDeadline, 10s": scheduler(leaderElection={"leaseDuration": "10s"}),
    "leaderElection.retryPeriod: '2' is not a duration": scheduler(leaderElection={"retryPeriod": "2"}),
    "resourceLock: must be leases": scheduler(leaderElection={"resourceLock": "endpoints"}),
    "profiles[0].schedulerName: a name is required": scheduler(profiles=[{"schedulerName": ""}]),
    "profiles[1].schedulerName: a name is required": scheduler(profiles=[{"schedulerName": "a"}, {}]),
    "profiles[1]: 'a' is listed twice": scheduler(profiles=[{"schedulerName": "a"}] * 2),
    "profiles[1].plugins.queueSort: must be the same": scheduler(
        profiles=[{"schedulerName": "a"}, {"schedulerName": "b", "plugins": {"queueSort": on("PrioritySort")}}]
    ),
    "profiles[0].plugins: unknown field 'scoring'": plugins(scoring={}),
    "multiPoint.enabled[0]: unknown plugin 'Coscheduling'; Moorage does not support out-of-tree plugins": plugins(
        multiPoint=on("Coscheduling")
    ),
    "unknown plugin 'NodeResourceFit' (did you mean NodeResourcesFit?)": plugins(score=on("NodeResourceFit")),
    "filter.enabled[0]: EBSLimits is no longer a plugin": plugins(filter=on("EBSLimits")),
    "filter.enabled[0]: ImageLocality has no filter": plugins(filter=on("ImageLocality")),
    "score.enabled[1]: 'NodeAffinity' is listed twice": plugins(score=on("NodeAffinity", "NodeAffinity")),
    "multiPoint.enabled[1]: 'NodePorts' is listed twice": plugins(multiPoint=on("NodePorts", "NodePorts")),
    "does not support a queueSort without PrioritySort": plugins(queueSort=off("*")),
    "does not support a bind without DefaultBinder": plugins(multiPoint=off("DefaultBinder")),
    "pluginConfig[1]: 'NodeAffinity' is listed twice": scheduler(
        profiles=[{"pluginConfig": [{"name": "NodeAffinity", "args": {}}] * 2}]
    ),
    "pluginConfig[0]: GCEPDLimits is no longer a plugin": args("GCEPDLimits"),
    "args.kind: must be NodeAffinityArgs": args("NodeAffinity", kind="VolumeBindingArgs"),
    "args.apiVersion: must be": args("NodeAffinity", apiVersion="kubescheduler.config.k8s.io/v1beta2"),
    "args: unknown field 'resources'": args("NodeResourcesFit", resources=[]),
    "ignoredResources[0]: 'a b' is not a qualified name": args("NodeResourcesFit", ignoredResources=["a b"]),
    "ignoredResourceGroups[0]: 'a/b' is not a group": args("NodeResourcesFit", ignoredResourceGroups=["a/b"]),
    "args.scoringStrategy: ": args("NodeResourcesFit", scoringStrategy={"resources": [{"name": "cpu"}]}),
    "scoringStrategy.type: ": strategy("Packed"),
    "scoringStrategy.resources[0].weight: ": strategy("MostAllocated", resources=[{"name": "cpu", "weight": 101}]),
    "RequestedToCapacityRatio needs at least one point": strategy("RequestedToCapacityRatio"),
    "requestedToCapacityRatio.shape: ": ratio(),
    "shape: utilization must rise": ratio((50, 1), (50, 2)),
    "shape[0].score: ": ratio((0, 11)),
    "resources[0].weight: must be 1": args("NodeResourcesBalancedAllocation", resources=[{"name": "cpu", "weight": 2}]),
    "resources[1]: 'cpu' is listed twice": args("NodeResourcesBalancedAllocation", resources=[{"name": "cpu"}] * 2),
    "addedAffinity: unknown field 'required'": args("NodeAffinity", addedAffinity={"required": {}}),
    "matchExpressions[0].operator: ": added("zone", "Equals", "a"),
    "matchExpressions[0].key: 'Example.com/a'": added("Example.com/a", "Exists"),
    "values[0]: '-1' is not a label value": added("size", "Gt", "-1"),
    "In needs at least one value": added("zone", "In"),
    "Exists takes no values": added("zone", "Exists", "a"),
    "Lt needs one value, an integer": added("size", "Lt", "big"),
    "matchFields[0]: must be In or NotIn with one value": added("metadata.name", "In", "a", "b", under="matchFields"),
    "defaultingType: must be List": spread({}, type="System"),
    "defaultConstraints[0].maxSkew: ": spread({"maxSkew": 0}),
    "defaultConstraints[0].topologyKey: ": spread({"topologyKey": ""}),
    "defaultConstraints[0].labelSelector: must be absent": spread({"labelSelector": {}}),
    "defaultConstraints[1]: ('zone', 'DoNotSchedule') is listed twice": spread({}, {"maxSkew": 2}),
    "hardPodAffinityWeight: ": args("InterPodAffinity", hardPodAffinityWeight=101),
    "cannot both be 0": args("DefaultPreemption", minCandidateNodesPercentage=0, minCandidateNodesAbsolute=0),
    "bindTimeoutSeconds: ": args("VolumeBinding", bindTimeoutSeconds=-1),
    "filterTimeout: ": args("DynamicResources", filterTimeout="-1s"),
}
