"""Short ways to write a configuration."""

SCHEDULER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
OWN = {"apiVersion": "moorage.dev/v1", "kind": "Configuration"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def scheduler(**fields):
    return SCHEDULER | fields


def plugins(**points):
    return scheduler(profiles=[{"plugins": points}])


def on(*names, **weights):
    return {"enabled": [{"name": name} for name in names] + [{"name": n, "weight": w} for n, w in weights.items()]}


def off(*names):
    return {"disabled": [{"name": name} for name in names]}


def args(plugin, /, **fields):
    return scheduler(profiles=[{"pluginConfig": [{"name": plugin, "args": fields}]}])


def strategy(type, **fields):
    return args("NodeResourcesFit", scoringStrategy={"type": type, **fields})


def ratio(*points):
    shape = [{"utilization": utilization, "score": score} for utilization, score in points]
    return strategy("RequestedToCapacityRatio", requestedToCapacityRatio={"shape": shape})


def added(key, operator, *values, under="matchExpressions"):
    term = {under: [{"key": key, "operator": operator, "values": list(values)}]}
    return args("NodeAffinity", addedAffinity={REQUIRED: {"nodeSelectorTerms": [term]}})


def spread(*changes, type="List"):
    constraint = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    return args("PodTopologySpread", defaultingType=type, defaultConstraints=[constraint | each for each in changes])
