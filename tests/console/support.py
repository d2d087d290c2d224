"""A campus cluster after some days of work, and the console's server over it, with a stand-in for the API server."""

import asyncio
import threading
from contextlib import AsyncExitStack, contextmanager
from random import Random
from zlib import crc32

import msgspec
import urllib3

from moorage.bus.kafka.history import Message
from moorage.config import load_settings
from moorage.console.access import Reviews
from moorage.console.history.archive import Archive
from moorage.console.routes import ROUTES
from moorage.console.server import Server
from moorage.console.view import View
from moorage.events import audit
from moorage.events.usage import CHANGELOG_TOPIC
from moorage.model.errors import Unavailable
from moorage.query.snapshot import Snapshot
from moorage.simulator.assembly import DEFAULT_START
from tests.auditor.support import counted, folded, translated
from tests.rig.process import wait_for
from tests.simulator.support import GPU, cohort, flavor, job, logged, manifest, node, queues

USER = "example.com/user"
LIMIT = "moorage.dev/max-exec-time-seconds"
SETTINGS = load_settings([], live=False)
# By team: its cohort, its GPUs of each flavor, its people, and what they call their work.
TEAMS = {
    "language": ("research", (96, 16), ("ana", "bo"), ("pretrain", "finetune", "eval")),
    "vision": ("research", (32, 32), ("chen", "dev"), ("segmenter", "diffusion")),
    "robotics": ("research", (16, 16), ("emil",), ("policy", "rollouts")),
    "serving": ("company", (16, 16), ("farah",), ("distill", "quantize")),
}


def campus(hours):
    """Racks of GPU nodes and four teams, who submit a little more than fits."""
    random, levels = Random(3), ("example.com/block", "example.com/rack")
    objects = [
        manifest("moorage.dev/v1", "Topology", "network", spec={"levels": [{"nodeLabel": each} for each in levels]}),
        flavor("h100", nodeLabels={"accelerator": "h100"}, costPerHour={GPU: "2.5"}, topologyName="network"),
        flavor("a100", nodeLabels={"accelerator": "a100"}, costPerHour={GPU: "1.2"}, topologyName="network"),
        cohort("company"),
        cohort("research", parent="company"),
    ]
    for index in range(30):
        labels = dict(zip(levels, ("east" if index < 20 else "west", f"rack-{index // 5 + 1}"), strict=True))
        labels["accelerator"] = "h100" if index < 20 else "a100"
        objects.append(node(f"gpu-{index:02}", 96, "1Ti", gpus=8, labels=labels, spec={"unschedulable": index == 29}))
    for team, (parent, gpus, people, words) in TEAMS.items():
        quotas = {name: {"cpu": 12 * n, GPU: n} for name, n in zip(("h100", "a100"), gpus, strict=True)}
        spec = {"cohortName": parent, "queueingStrategy": "Backfill", "preemption": {"reclaimWithinCohort": "Any"}}
        spec["budgets"] = [{"resource": GPU, "hours": 250 * sum(gpus), "period": "Week"}] if team != "serving" else []
        objects += [manifest("v1", "Namespace", team), *queues(team, quotas, namespace=team, **spec)]
        for index in range(hours * sum(gpus) // 95):
            runtime, pods = random.randint(2, 9), random.choice((1, 1, 2, 2, 4))
            labels = {USER: random.choice(people), LIMIT: str(3600 * (2 * runtime + random.randint(1, 3)))}
            timing = {"submit": f"{random.randrange(hours * 60)}m", "runtime": f"{runtime}h"}
            name = f"{random.choice(words)}-{index}"
            objects.append(job(name, team, pods, 32, gpus=8, namespace=team, labels=labels, **timing))
    return objects


class Recorded:
    """The State, the events and the accountant's table, when a simulation of these objects is stopped."""

    def __init__(self, *objects, seconds, **options):
        start = DEFAULT_START.timestamp()
        log = [(offset, start + at, record) for offset, at, record in logged(*objects, until=f"{seconds}s", **options)]
        self.log, self.now = log, start + seconds
        self.events = translated(log)
        self.table = counted(self.events)

    def snapshot(self, records=None):
        """After so many records, or all."""
        state = folded(self.log[:records]).state
        state.end_replay()
        return Snapshot(state, [], SETTINGS, None, self.now, whole=True)

    def archive(self):
        return archive_of(self.events, self.table)


def archive_of(events, table):
    archive = Archive()
    # As on Kafka, each workload's events are in one partition, and the partitions are read in no common order.
    messages = [
        Message(crc32(audit.key_of(event).encode()) % 3, offset, None, msgspec.json.encode(event))
        for offset, event in enumerate(events)
    ]
    archive.add_events(sorted(messages, key=lambda each: each.partition))
    rows = sorted(table.items(), key=lambda row: row[0].endswith(b"/mark"))
    archive.add_totals([Message(0, 0, key, value) for key, value in rows])
    for topic in ("audit", CHANGELOG_TOPIC):
        archive.set_trouble(topic, "")
    return archive


class Kubernetes:
    """Answers reviews. A token is `token-of-USER`, and `rights` has each user's namespaces, with "" for all."""

    def __init__(self):
        self.rights = {"admin": {""}, **{team: {team} for team in TEAMS}, "nobody": set()}
        self.reviews = []
        self.down = False

    async def write(self, plural, review):
        self.reviews.append(review)
        spec = review["spec"]
        if self.down:
            raise Unavailable(f"a proxy refused {spec}")
        if plural == "tokenreviews":
            user = spec["token"].removeprefix("token-of-")
            return {"status": {"authenticated": True, "user": {"username": user}} if user in self.rights else {}}
        return {"status": {"allowed": bool(self.rights[spec["user"]] & {"", spec["resourceAttributes"]["namespace"]})}}


class Served:
    """The server, on an event loop in a thread of its own."""

    def __init__(self, loop, url, view, kubernetes):
        self.loop, self.url, self.view, self.kubernetes = loop, url, view, kubernetes

    def call(self, function):
        """Calls it on the server's loop."""

        async def calling():
            return function()

        return asyncio.run_coroutine_threadsafe(calling(), self.loop).result()

    def request(self, path, user="admin", method="GET", **options):
        headers = ({"Authorization": f"Bearer token-of-{user}"} if user else {}) | options.pop("headers", {})
        url = self.url + (path[1:] if path.startswith("/") else f"api/v1/{path}")
        return urllib3.request(method, url, headers=headers, retries=False, timeout=120, **options)

    def get(self, path, user="admin"):
        response = self.request(path, user)
        assert response.status == 200, response.data
        return response.json()

    def settled(self, path):
        """The answer once the estimates are up to date, however busy the machine is."""
        self.get("plan")
        wait_for(lambda: self.call(lambda: not self.view.scene().estimates.is_stale), 60, "the estimates")
        return self.get(path)


def tenants_paths(namespace, targets):
    """Every way in which a namespace can be asked about. `targets` are its work, as KIND/NAME."""
    routes = [each.path[1:] for each in ROUTES if "{namespace}" in each.path]
    paths = [each.format(namespace=namespace) for each in routes if "{name}" not in each]
    paths += [f"namespaces/{namespace}/workloads/{target}" for target in targets]
    return [*paths, f"namespaces/{namespace}/usage?by=namespace,workload,label:user"]


@contextmanager
def serving(snapshot, archive=None, *, clock=None):
    """Time stands still for the cluster. `clock` is that of the access reviews."""
    loop, kubernetes, stack = asyncio.new_event_loop(), Kubernetes(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever)

    async def start():
        view = View()
        stack.callback(asyncio.create_task(view.run()).cancel)
        if snapshot:
            view.show(snapshot, None)
        access = Reviews(kubernetes, clock) if clock else Reviews(kubernetes)
        url = await stack.enter_async_context(Server(view, archive, access, "Live").listening("127.0.0.1", 0))
        return Served(loop, url, view, kubernetes)

    async def stop():
        await stack.aclose()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(start(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
