"""Asks the real kube-scheduler about each probe of a case, and reads its answers from its log.

It runs as a user who may only read. Its bindings and evictions fail, so every probe meets the same cluster.
"""

import copy
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.conformance.differential.dice import NAMESPACES, manifest
from tests.conformance.differential.generator import fixtures
from tests.rig.api import THREADS, Resource
from tests.rig.kubernetes import ControlPlane

# Without its controller, the last would keep every claim and volume for good.
_ADMISSION = "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"
_LOGGING = "--vmodule=schedule_one=10,preemption=2,default_preemption=5,default_binder=3"
_LINE = re.compile(r'\] "([^"]*)"(.*)')
_FIELD = re.compile(r' (\w+)=("(?:[^"\\]|\\.)*"|\S+)')
_RBAC = "rbac.authorization.k8s.io"


@dataclass
class Answer:
    # By feasible node, then by plugin, weighted. A lone feasible node is not scored.
    scores: dict[str, dict[str, int]] = field(default_factory=dict)
    message: str = ""
    # The node and the sorted victims.
    preemption: tuple[str, list[str]] | None = None


class Recording(NamedTuple):
    config: dict
    # What the API server held, with each probe as it was when it was asked about.
    dump: list[dict]
    # By NAMESPACE/NAME.
    answers: dict[str, Answer]


@contextmanager
def oracle(folder, flags=()):
    """`flags` are the API server's."""
    with ControlPlane([_ADMISSION, *flags], log_dir=folder) as plane:
        yield Oracle(plane, folder)


class Oracle:
    def __init__(self, plane, folder):
        self._plane = plane
        self._api = plane.api
        rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "reader"}
        subjects = [{"kind": "User", "name": "reader"}]
        self._api.create(manifest(f"{_RBAC}/v1", "ClusterRole", "reader", rules=rules))
        self._api.create(manifest(f"{_RBAC}/v1", "ClusterRoleBinding", "reader", roleRef=role, subjects=subjects))
        self._fixtures = self._api.create_all(fixtures())
        kubeconfig = json.loads(plane.kubeconfig.read_text())
        kubeconfig["users"][0]["user"]["as"] = "reader"
        self._kubeconfig = folder / "reader-kubeconfig"
        self._kubeconfig.write_text(json.dumps(kubeconfig))

    def record(self, case):
        kinds = {item["kind"]: item["apiVersion"] for item in case.objects}
        try:
            self._create(copy.deepcopy(case.objects))
            held = [item for kind in kinds for item in self._api.list(kind)]
            probes, answers = self._ask(case.config, [item for item in held if _is_probe(item)])
        finally:
            self._clear(kinds, case.objects)
        dump = [*self._fixtures, *(item for item in held if not _is_probe(item)), *probes]
        return Recording(case.config, dump, answers)

    def _create(self, objects):
        uids = {}

        def create(item):
            kind, metadata = item["kind"], item["metadata"]
            name, namespace = metadata["name"], metadata.get("namespace")
            for owner in metadata.get("ownerReferences", []):
                owner["uid"] = uids[owner["kind"], namespace, owner["name"]]
            if _is_probe(item):
                item["spec"]["schedulingGates"] = [{"name": "example.com/turn"}]
            uids[kind, namespace, name] = self._api.create(item)["metadata"]["uid"]
            if "status" in item and kind != "Node":
                self._api.patch(kind, name, {"status": item["status"]}, namespace, "status")
            if "finalizers" in metadata:
                self._api.delete(kind, name, namespace)

        # Owners come before what they own.
        turns = {"Pod": 1, "PersistentVolumeClaim": 2}
        for turn in range(3):
            _each(create, [item for item in objects if turns.get(item["kind"], 0) == turn])

    def _ask(self, config, probes):
        config = copy.deepcopy(config) | {
            "clientConnection": {"kubeconfig": str(self._kubeconfig)},
            # A probe whose binding has failed must not be tried again during the next one's turn.
            "podInitialBackoffSeconds": 3600,
            "podMaxBackoffSeconds": 3600,
        }
        for profile in config["profiles"]:
            # They would fail before the log has named the node.
            writing = [{"name": "VolumeBinding"}, {"name": "DynamicResources"}]
            profile.setdefault("plugins", {})["preBind"] = {"disabled": writing}
        # Started last, so that it has seen everything.
        scheduler = self._plane.start_scheduler(config, _LOGGING)
        asked, answers = [], {}
        try:
            with scheduler.log_path.open() as log:
                entries = _entries(log, scheduler)
                for probe in probes:
                    name, namespace = probe["metadata"]["name"], probe["metadata"]["namespace"]
                    asked.append(self._api.patch("Pod", name, {"spec": {"schedulingGates": None}}, namespace))
                    answers[f"{namespace}/{name}"] = _first_attempt(entries, f"{namespace}/{name}")
                    self._api.delete("Pod", name, namespace)
        finally:
            scheduler.kill()
        return asked, answers

    def _clear(self, kinds, objects):
        for kind in kinds:
            for item in self._api.list(kind):
                if "finalizers" in (metadata := item["metadata"]):
                    self._api.patch(
                        kind, metadata["name"], {"metadata": {"finalizers": None}}, metadata.get("namespace")
                    )
        scoped = {item["kind"] for item in objects if "namespace" in item["metadata"]}
        paths = [
            Resource(api_version, kind, _plural(kind), kind in scoped).path(namespace)
            for kind, api_version in kinds.items()
            for namespace in (NAMESPACES if kind in scoped else [None])
        ]
        # A ReplicationController's default policy would leave it under a finalizer.
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        _each(lambda path: self._api.request("DELETE", path, options), paths)


def _is_probe(item):
    return item["kind"] == "Pod" and "nodeName" not in item["spec"]


def _plural(kind):
    return re.sub("y$", "ie", re.sub("s$", "se", kind.lower())) + "s"


def _each(function, items):
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(function, items))


def _entries(log, scheduler):
    """Follows the log, and yields each line's message and fields."""
    line, heard = "", time.monotonic()
    while True:
        line += log.readline()
        if not line.endswith("\n"):
            assert time.monotonic() < heard + 30, f"kube-scheduler has gone quiet: see {scheduler.log_path}"
            time.sleep(0.001)
            continue
        if match := _LINE.search(line):
            fields = _FIELD.findall(match[2])
            yield match[1], {key: json.loads(value) if value[0] == '"' else value for key, value in fields}
        line, heard = "", time.monotonic()


def _first_attempt(entries, pod):
    answer, victims = Answer(), {}
    for message, fields in entries:
        if (message, fields.get("pod")) == ("Attempting to schedule pod", pod):
            break
    for message, fields in entries:
        if message == "Pod is a potential preemption victim on node":
            victims.setdefault(fields["node"], []).append(fields["pod"])
        elif fields.get("pod") != pod:
            continue
        elif message == "Plugin scored node for pod":
            answer.scores.setdefault(fields["node"], {})[fields["plugin"]] = int(fields["score"])
        elif message == "Attempting to bind pod to node":
            answer.scores.setdefault(fields["node"], {})
        elif message == "the target node for the preemption is determined":
            answer.preemption = fields["node"], sorted(victims[fields["node"]])
        elif message in ("Unable to schedule pod; no fit; waiting", "Error scheduling pod; retrying"):
            answer.message = "" if answer.scores else fields["err"]
        elif message == "Error updating pod":
            # The last thing that it tries, after it has forgotten the pod's place.
            break
    return answer
