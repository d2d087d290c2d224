"""Random choices, and the names that nodes, pods, volumes and profiles share."""

from random import Random

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
OLD_REGION = "failure-domain.beta.kubernetes.io/region"
CSI_ZONES = ["topology.ebs.csi.aws.com/zone", "topology.gke.io/zone"]
GPU = "example.com/gpu"
FPGA = "boards.example.org/fpga"
HUGEPAGES = "hugepages-2Mi"

NODE_LABELS = {
    ZONE: ["eu-north-a", "eu-north-b", "eu-north-c"],
    "rack": ["r1", "r2", "r3", "r4"],
    "disk": ["ssd", "hdd"],
    "cores": ["4", "16", "x"],
}
TOPOLOGY_KEYS = [HOSTNAME, ZONE, ZONE, "rack"]
POD_LABELS = {"app": ["web", "db", "cache"], "tier": ["front", "back"], "release": ["v1", "v2"]}
NAMESPACES = {"red": {"team": "x"}, "green": {"team": "y"}, "blue": {}, "closing": {"team": "x"}}
PRIORITIES = {"scavenger": -5, "low": 10, "middle": 100, "high": 1000}
IMAGES = {"app:latest": 70_000_000, "db:1": 450_000_000, "registry.test:5000/ml:latest": 3_100_000_000, "tiny:2": 900}


class Dice(Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, items, most, least=1):
        items = list(items)
        return self.sample(items, min(self.randint(least, most), len(items)))

    def several(self, make, most, least=1):
        return [make() for _ in range(self.randint(least, most))]

    def maybe(self, probability, **fields):
        """Each field with that probability."""
        return {name: value for name, value in fields.items() if self.chance(probability)}

    def labels(self, vocabulary, probability):
        return {key: self.choice(values) for key, values in vocabulary.items() if self.chance(probability)}

    def requirement(self, vocabulary):
        key = self.choice(list(vocabulary))
        if key == "cores" and self.chance(0.7):
            return {"key": key, "operator": self.choice(["Gt", "Lt"]), "values": [self.choice(["3", "4", "20"])]}
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = {"values": self.some(vocabulary[key], 2)} if operator.endswith("In") else {}
        return {"key": key, "operator": operator, **values}

    def selector(self, vocabulary):
        if self.chance(0.05):
            return {}
        if self.chance(0.35):
            return {"matchExpressions": self.several(lambda: self.requirement(vocabulary), 2)}
        key = self.choice(list(vocabulary))
        return {"matchLabels": {key: self.choice(vocabulary[key])}}

    def node_term(self, nodes=()):
        """With `nodes`, it may name some of them."""
        expressions = {"matchExpressions": self.several(lambda: self.requirement(NODE_LABELS), self.choice([1, 1, 2]))}
        if not nodes or self.chance(0.7):
            return expressions

        def by_name():
            return {
                "key": "metadata.name",
                "operator": self.choice(["In", "In", "NotIn"]),
                "values": [self.choice(nodes)],
            }

        return {"matchFields": self.several(by_name, 2), **self.maybe(0.3, **expressions)}

    def node_affinity(self, nodes=()):
        def preference():
            return {"weight": self.randint(1, 100), "preference": self.node_term(nodes)}

        required = {"nodeSelectorTerms": self.several(lambda: self.node_term(nodes), 2)}
        return self.maybe(
            0.6,
            requiredDuringSchedulingIgnoredDuringExecution=required,
            preferredDuringSchedulingIgnoredDuringExecution=self.several(preference, 3),
        )

    def spread_constraints(self):
        """Without selectors."""
        kinds = [(key, when) for key in (HOSTNAME, ZONE, "rack") for when in ("DoNotSchedule", "ScheduleAnyway")]
        return [
            {
                "topologyKey": key,
                "whenUnsatisfiable": when,
                "maxSkew": self.choice([1, 1, 2, 4]),
                **self.maybe(0.3, nodeAffinityPolicy="Ignore", nodeTaintsPolicy="Honor"),
                **self.maybe(0.3 * (when == "DoNotSchedule"), minDomains=self.randint(2, 5)),
            }
            for key, when in self.some(kinds, 2)
        ]


def manifest(api_version, kind, name, namespace=None, meta=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **(meta or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def owned_by(api_version, kind, name):
    """The oracle fills in the uid."""
    return {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "controller": True}]}


def terminating():
    """For metadata. The oracle deletes such an object, and the finalizer keeps it."""
    return {"finalizers": ["example.com/hold"]}
