"""The memory of every service on Kafka, over an hour in which teams come and go with all their objects."""

import itertools
import re
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic, sleep
from types import SimpleNamespace

import urllib3

from tests.benchmarks.contenders import DEFAULT_ELECTION
from tests.benchmarks.meters import cpu_seconds, mebibytes
from tests.benchmarks.options import progress, table
from tests.live.cluster import Cluster
from tests.pipeline.generations import CONFIGURATION, generation, lasting
from tests.rig import reaper
from tests.rig.api import ApiError
from tests.rig.kafka import Kafka
from tests.rig.kubelet import Kubelet
from tests.rig.kubernetes import DEVICE_FEATURES, ControlPlane
from tests.rig.moorage import SERVICES

# In seconds: the whole run, and from one generation to the next.
LENGTH, PERIOD = 3600, 4
# How many generations exist at once, and how often the memory is read.
LIVING, READINGS = 3, 12
# Queues take their names from so many, and all else has ever new ones. A deleted queue's account is kept until the
# month is over, which an hour could not tell from a leak. tests/pipeline/test_churn_of_features.py lets months pass.
TEAMS = 50
NAMES = (*SERVICES, "auditor", "accountant", "console")


def with_children(process):
    """The accountant and the console each work in a child process."""
    listed = (path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/children"))
    return [process, *(SimpleNamespace(pid=pid) for pid in " ".join(listed).split())]


def create(api, objects):
    for each in objects:
        api.create(each)
        if each["kind"] == "ResourceQuota":
            # No quota controller runs, and the API server admits no pod until a quota has a status.
            name, namespace = each["metadata"]["name"], each["metadata"]["namespace"]
            api.patch("ResourceQuota", name, {"status": each["status"]}, namespace, "status")


def delete(api, objects):
    """As the namespace controller would, which costs far more."""
    namespace, *others = objects
    team = namespace["metadata"]["name"]
    for each in reversed(others):
        api.delete(f"{each['apiVersion']}/{each['kind']}", each["metadata"]["name"], team)
    for kind in ("Pod", "ResourceClaim", "v1/Event"):
        api.delete_all(kind, team)
    api.delete("Namespace", team)
    with suppress(ApiError):
        api.request("PUT", f"/api/v1/namespaces/{team}/finalize", api.get("Namespace", team) | {"spec": {}})


def churn(plane, console):
    """Yields the seconds so far after each generation. One person uses the console, and nobody scrapes."""
    api, living, began = plane.api, deque(), monotonic()
    url, headers = re.findall(r"the console is at (\S+)", console.log)[-1], {"Authorization": f"Bearer {plane.token}"}
    for n in itertools.count():
        living.append(generation(n, team := f"team-{n % TEAMS}"))
        create(api, living[-1])
        if len(living) > LIVING:
            delete(api, living.popleft())
        sleep(max(began + (n + 1) * PERIOD - monotonic(), 0))
        Kubelet(api, team).step()
        pages = ["workloads", "queues", "nodes", f"namespaces/{team}/usage?by=workload"]
        answer = urllib3.request("GET", f"{url}api/v1/{pages[n % len(pages)]}", headers=headers, timeout=60)
        assert answer.status == 200, answer.data
        yield monotonic() - began


def main(options):
    seconds = options.sized(LENGTH, READINGS * PERIOD)
    with ExitStack() as stack:
        plane, kafka = stack.enter_context(ControlPlane(DEVICE_FEATURES)), stack.enter_context(Kafka())
        cluster = Cluster(plane, reaper.scratch_directory())
        stack.callback(cluster.stop)
        cluster.install_crds()
        plane.start_controllers("job", "resourceclaim-controller")
        create(plane.api, lasting())
        configuration = CONFIGURATION | {"console": {"port": 0}}
        common = {"kafka": kafka.address, "scheduler": DEFAULT_ELECTION, "configuration": configuration}
        processes = dict(zip(NAMES, cluster.run(*([name] for name in NAMES), **common), strict=True))
        [standby] = cluster.start(["binder"], **common)
        cluster.wait(lambda: standby.get("/readyz").status == 200, "the standby to read the log")
        processes["standby binder"] = standby
        families = {name: with_children(process) for name, process in processes.items()}
        everyone = list(itertools.chain(*families.values()))
        readings, done, cpu = {}, 0, cpu_seconds(*everyone)
        for elapsed in churn(plane, processes["console"]):
            done += 1
            if elapsed >= (len(readings) + 1) * seconds / READINGS:
                now = {name: sum(mebibytes(each, "RssAnon") for each in family) for name, family in families.items()}
                readings[elapsed] = now
                progress(f"{elapsed / 60:.1f} min", now)
                cluster.check_logs()
            if elapsed >= seconds:
                break
        share = (cpu_seconds(*everyone) - cpu) / elapsed
        bound = processes["binder"].metric("scheduler_schedule_attempts_total", result="scheduled")
        assert bound >= 4 * done, f"only {bound:g} pods were bound in {done} generations"
    table(
        f"Resident MiB, less mapped files, over {done:,} generations and {bound:,.0f} bindings. "
        f"All used {share:.0%} of a core.",
        ["Minutes", *processes],
        ([f"{at / 60:.1f}", *(f"{each:.1f}" for each in sizes.values())] for at, sizes in readings.items()),
    )
