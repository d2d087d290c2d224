"""A cluster as a live test sees it, and the Moorage processes that it starts there."""

import functools
import itertools
import time

from tests.live.objects import pod
from tests.rig.checks import Checks
from tests.rig.moorage import BRIEF_LEASES, ELECTED, PROGRAM, Moorage, bytecode_cache, find_defects
from tests.rig.process import ProcessError, run, stop_all, wait_for

# In seconds. Only a failing test waits this long.
PATIENCE = 90
APART = [[service] for service in (*ELECTED, "scorer", "scorer")]

# A request that is cut short at exit may still be saying its TLS goodbye when the loop closes. That is no leak.
_WARNINGS = "default::ResourceWarning,ignore::ResourceWarning:asyncio.runners"

_markers = itertools.count()


@functools.cache
def _crds():
    return run([PROGRAM, "crds"], env=bytecode_cache())


class Cluster:
    def __init__(self, plane, log_dir):
        self.plane = plane
        self.api = plane.api
        self.processes = []
        self._log_dir = log_dir

    def start(self, *teams, brief_leases=False, scheduler=None, env=None, **options):
        """A process for each list of services, or by default one for all. The options are `Moorage`'s.

        Unless `brief_leases`, a busy machine cannot cost it a Lease, so no restart can hide a fault.
        """
        scheduler = (BRIEF_LEASES if brief_leases else {}) | (scheduler or {})
        env = {"PYTHONWARNINGS": _WARNINGS, **(env or {})}
        started = [
            Moorage(self.plane.kubeconfig, team, scheduler=scheduler, env=env, log_dir=self._log_dir, **options)
            for team in teams or [()]
        ]
        self.processes += started
        return [process.start() for process in started]

    def run(self, *teams, **options):
        """Like `start`, but returns once all are deciding."""
        return [process.wait_deciding() for process in self.start(*teams, **options)]

    def stop(self):
        """Sends SIGTERM to whatever still runs, which must then exit cleanly."""
        running = [process for process in self.processes if process.alive]
        stop_all(running, 30)
        self.check_logs()
        assert [(process.name, process.returncode) for process in running if process.returncode] == []

    def check_logs(self):
        for process in self.processes:
            assert not find_defects(process.log), f"{process.log_path}:\n{process.log}"

    def wait(self, condition, what, pause=0.05):
        """Gives up as soon as a process logs a defect."""
        try:
            return wait_for(lambda: self.check_logs() or condition(), PATIENCE, what, pause)
        except TimeoutError as error:
            logs = "".join(f"\n{process.log_path}:\n{process.log[-2000:]}" for process in self.processes)
            raise ProcessError(f"{error}{logs}") from None

    def install_crds(self):
        self.plane.kubectl("apply", "--server-side", "-f", "-", input=_crds())

    def create(self, *objects):
        """In order."""
        return [self.api.create(each) for each in objects]

    def node_of(self, name):
        return self.api.get("Pod", name)["spec"].get("nodeName")

    def condition(self, name, type="PodScheduled"):
        conditions = self.api.get("Pod", name)["status"].get("conditions", ())
        return next((condition for condition in conditions if condition["type"] == type), {})

    def events(self, name, reason, kind="Pod"):
        selector = f"regarding.uid={self.api.get(kind, name)['metadata']['uid']},reason={reason}"
        return self.api.list("events.k8s.io/v1/Event", fieldSelector=selector)

    def holders(self):
        """By service, who holds its Lease."""
        leases = {lease["metadata"]["name"]: lease["spec"] for lease in self.api.list("Lease", "kube-system")}
        return {service: leases[f"moorage-{service}"].get("holderIdentity") for service in ELECTED}

    def unbound(self):
        return self.api.list("Pod", fieldSelector="spec.nodeName=")

    def wait_bound(self, name):
        return self.wait(lambda: self.node_of(name), f"pod {name} to be bound")

    def wait_refused(self, name, saying=""):
        """Returns its PodScheduled condition."""

        def refusal():
            condition = self.condition(name)
            return condition.get("status") == "False" and saying in condition["message"] and condition

        return self.wait(refusal, f"pod {name} to be refused, saying {saying!r}")

    def wait_event(self, name, reason, kind="Pod"):
        return self.wait(lambda: self.events(name, reason, kind), f"a {reason} Event on {kind} {name}")[0]

    def wait_all_bound(self):
        query = {"fieldSelector": "spec.nodeName=", "limit": 1}
        self.wait(lambda: not self.api.list("Pod", **query), "every pod to be bound", pause=0.2)

    def wait_settled(self):
        """Returns the checks once every pod is bound or has been told why not, and none that waits could run."""

        def settled():
            if all(each["status"].get("conditions") for each in self.unbound()):
                checks = Checks(self.api)
                return not checks.stranded() and checks
            return None

        return self.wait(settled, "every pod that fits to be bound", pause=0.5)

    def round_trip(self):
        """Sends a pod that fits nowhere through the pipeline, behind those made before it. Returns what it was told."""
        name = f"marker-{next(_markers)}"
        self.create(pod(name, nodeSelector={name: "nowhere"}))
        event = self.wait_event(name, "FailedScheduling")
        self.api.delete("Pod", name)
        return event["note"]

    def add_nodes(self, *nodes):
        """Returns once Moorage knows them all. Kubernetes orders nothing across kinds, so a pod could overtake one."""
        self.create(*nodes)
        self.wait_nodes_seen(len(self.api.list("Node")))

    def wait_nodes_seen(self, count):
        start = f"0/{count} nodes are available" if count else "no nodes available"
        self.wait(lambda: self.round_trip().startswith(start), f"Moorage to see {count} nodes")

    def stays(self, observe, seconds=1.0):
        """Shows that nothing happens."""
        before = observe()
        self.round_trip()
        time.sleep(seconds)
        assert observe() == before

    def empty(self):
        for kind in ("Pod", "Node", "PodDisruptionBudget"):
            self.api.delete_all(kind)
        for job in self.api.list("Job", "default"):
            self.api.delete("Job", job["metadata"]["name"])
