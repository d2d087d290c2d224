"""`moorage run` as its users run it: a process of its own, seen only through its log and its HTTP endpoints."""

import itertools
import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.rig import reaper
from tests.rig.process import Process

PROGRAM = Path(sys.executable).with_name("moorage")
ELECTED = ("watcher", "queue-manager", "flavor-assigner", "binder")
SERVICES = (*ELECTED, "scorer")
# For a test that waits out a takeover. A very busy machine can fail to renew these in time.
BRIEF_LEASES = {"leaderElection": {"leaseDuration": "5s", "renewDeadline": "4s", "retryPeriod": "500ms"}}
_LONG_LEASES = {"leaderElection": {"leaseDuration": "1h", "renewDeadline": "30m", "retryPeriod": "1s"}}

_RESOURCES = [{"name": name, "weight": 1} for name in ("cpu", "memory", "attachable-volumes")]
# Any KubeSchedulerConfiguration brings kube-scheduler's defaults with it. These put Moorage's own back.
_OWN_DEFAULTS = {
    "percentageOfNodesToScore": 100,
    "clientConnection": {"qps": -1},
    "profiles": [
        {
            "schedulerName": "moorage",
            "pluginConfig": [
                {
                    "name": "NodeResourcesFit",
                    "args": {"scoringStrategy": {"type": "LeastAllocated", "resources": _RESOURCES}},
                },
                {"name": "NodeResourcesBalancedAllocation", "args": {"resources": _RESOURCES}},
            ],
        }
    ],
}
_ADDRESS = re.compile(r'health and metrics are at ([^\s"]+)')
_DEFECT = re.compile(r"^(?:Traceback|Exception ignored|error:|critical:|warning: asyncio:|.*\wWarning:).*", re.M)
_numbers = itertools.count()


class Moorage(Process):
    """One process with the named `services`, or all of them. `start` returns at once; `wait_deciding` waits.

    `kafka` is a broker's HOST:PORT, and without it the bus is in memory. `scheduler` replaces top-level fields of the
    KubeSchedulerConfiguration, and `configuration` those of Moorage's own. On Kafka, "all" leaves out the auditor and
    the accountant unless `history` is set.
    """

    def __init__(
        self,
        kubeconfig: Path,
        services: Sequence[str] = (),
        *,
        kafka: str | None = None,
        prefix: str = "moorage.",
        history: bool = False,
        scheduler: Mapping[str, object] | None = None,
        configuration: Mapping[str, object] | None = None,
        env: Mapping[str, str] | None = None,
        log_dir: Path | None = None,
        program: Path = PROGRAM,
    ) -> None:
        name = "-".join(["moorage", *services, str(next(_numbers))])
        log_dir = log_dir or reaper.scratch_directory()
        config = log_dir / f"{name}.yaml"
        bus = f"kafka://{kafka}" if kafka else "memory"
        named = services
        if kafka and not (services or history):
            named = (*SERVICES, "webhook") if "webhook" in (configuration or {}) else SERVICES
        command = [program, "run", *named, f"--kubeconfig={kubeconfig}", f"--bus={bus}", f"--config={config}"]
        super().__init__(name, command, env={**bytecode_cache(), **(env or {})}, log_dir=log_dir)
        self.services = tuple(services) or SERVICES
        self._log_before_start = 0
        documents = [
            {
                "apiVersion": "kubescheduler.config.k8s.io/v1",
                "kind": "KubeSchedulerConfiguration",
                **_LONG_LEASES,
                **_OWN_DEFAULTS,
                **(scheduler or {}),
            },
            {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "topicPrefix": prefix, **(configuration or {})},
        ]
        config.write_text("".join(f"---\n{json.dumps(document)}\n" for document in documents))

    def start(self) -> Self:
        self._log_before_start = len(self.log)
        return super().start()

    @property
    def address(self) -> str:
        """HOST:PORT of the health and metrics endpoints. Waits until the process has said."""
        return self.wait_until(lambda: _ADDRESS.search(self.log, self._log_before_start), 90, "it to listen")[1]

    def get(self, path: str) -> urllib3.BaseHTTPResponse:
        return urllib3.request("GET", f"http://{self.address}{path}", timeout=60, retries=False)

    def status(self) -> dict[str, str]:
        """By service: "starting", "standing by" or "deciding"."""
        return self.get("/healthz").json()

    def wait_deciding(self, timeout: float = 90) -> Self:
        """On Kafka that needs a watcher and a binder, so start every process before waiting for any."""
        self.wait_until(lambda: set(self.status().values()) == {"deciding"}, timeout, "every service to be deciding")
        return self

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels, such as ("moorage_work_total", topic="proposals")."""
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def bytecode_cache() -> dict[str, str]:
    """Variables that let a process keep its bytecode, where that is off. Compiling takes seconds at each start."""
    return {"PYTHONDONTWRITEBYTECODE": ""}


def find_defects(log: str) -> list[str]:
    """The lines that no outage excuses: tracebacks, errors, and warnings from Python or asyncio."""
    return _DEFECT.findall(log)
