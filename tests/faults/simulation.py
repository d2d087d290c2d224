"""One seed: a storm of faults and changes, then calm, with the invariants checked throughout."""

import asyncio
import logging
import sys
from itertools import count
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

import msgspec

from moorage.config.settings import Settings
from moorage.flavor_assigner.estimating import Estimating
from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.pods import Pod
from moorage.model.policies import Registry
from moorage.model.provisioning_requests import REQUEST_KINDS
from moorage.model.queueing import AdmissionFairSharing, Queueing
from moorage.model.queues import ClusterQueue, Cohort
from moorage.policies import builtin
from moorage.runtime.leases import LeaseElector
from moorage.runtime.runner import Runner
from moorage.scorer.core import Scorer
from moorage.simulator.assembly import Cluster
from tests.faults.autoscaling import FAILING_REQUESTS, ShakyAutoscaler, ask_by_request
from tests.faults.broker import Broker
from tests.faults.budgets import BUDGETS, DECAYED_USAGE, add_budgets, share_by_usage
from tests.faults.bus import Bus, WorkTopics, noting_steps
from tests.faults.changes import Changes, make_one
from tests.faults.checks import Checks, Violation
from tests.faults.checks.plain import LONGEST_GRACE
from tests.faults.clusters import STORM, generate
from tests.faults.kubernetes import Client, Server
from tests.faults.operators import KINDS, OPERATORS, Owners, hand_to_operators
from tests.faults.processes import Machines, Process
from tests.faults.racks import add_topology
from tests.faults.takeovers import TAKEOVERS, Takeovers
from tests.faults.troubles import (
    BACKFILL,
    RESOURCE_QUOTA,
    TROUBLES,
    UNRULY_TENANT,
    HangingKubelet,
    Troubles,
    limit_jobs,
    prepare,
    use_backfill,
)
from tests.faults.unruly import UnrulyTenant, move_in
from tests.faults.weather import Weather
from tests.oracle.cases import STRATEGIES
from tests.pipeline.world import ELECTED, manifests_of

_RISKS = {
    "while reading": 0.001,
    "before sending work": 0.005,
    "before fencing": 0.05,
    "before a commit": 0.01,
    "inside a commit": 0.005,
    "after a commit": 0.005,
    "before an API write": 0.005,
}
# The chance of each fault at each call that it can strike.
CALL_FAULTS = {f"{fault} {where}": rate for where, rate in _RISKS.items() for fault in ("crash", "pause")} | {
    "work lost": 0.1,
    "work repeated": 0.1,
    "work delayed and overtaken": 0.1,
    "slow reader": 0.02,
    "page cut short": 0.3,
    "commit aborted": 0.01,
    "commit landed unanswered": 0.01,
    "watch lagging": 0.05,
    "watch broken and relisted": 0.05,
    "watch cut short": 0.2,
    "API error": 0.15,
    "API write timed out": 0.05,
    "API write landed unanswered": 0.1,
    "API write timed out and landed late": 0.1,
    "Lease call failed": 0.1,
    "Lease write landed unanswered": 0.1,
}
# And in each second.
TIMED_FAULTS = {
    "crash at rest": 0.03,
    "pause at rest": 0.03,
    "clean restart": 0.05,
    "compaction and a cold start": 0.06,
    "log wiped": 0.04,
    "log rolled back": 0.04,
    "broker outage": 0.02,
    "API outage": 0.02,
}
# Seconds for all pauses, Leases and late writes to run out, and then for all work and backoffs.
_CLEARING, _CALM = 20, 6 * 3600
POLICIES = Registry([getattr(builtin, name) for name in builtin.__all__])


def repeat_command(seed):
    return f"python -m tests.faults --seed {seed} --trace"


def _raise_again(estimating):
    """A service only logs a fault in the estimates, and here that must fail the seed."""
    raise sys.exception()


class Simulation:
    def __init__(self, seed, trace=None, rates=None, troubles=None, *, racks=False):
        """`rates` and `troubles` replace the faults and the troubles that the seed would choose.

        With `racks`, its flavors have a topology, and its gangs ask for domains.
        """
        self.random = random = Random(seed)
        self._luck = luck = Random(f"troubles {seed}")
        share = luck.choice([0, 0.25, 0.4, 0.7])
        self.troubles = [each for each in TROUBLES if luck.random() < share] if troubles is None else troubles
        # It takes a minute or two to give up on a pod, so some storms are drawn out for faults to strike then too.
        pace = luck.choice([1, 4]) if self.troubles else 1
        elastic = Random(f"autoscaler {seed}")
        if troubles is None and elastic.random() < 0.2:
            self.troubles.append(FAILING_REQUESTS)
        # Faults hide each other, so each seed has only some.
        share = random.choice([0.15, 0.4, 0.7])
        chosen = {fault: rate for fault, rate in (CALL_FAULTS | TIMED_FAULTS).items() if random.random() < share}
        self.weather = Weather(random, rates or chosen, max_lag=random.choice([0.01, 0.1, 0.3]), pace=pace)
        strategies = random.choice(STRATEGIES)
        self.settings = Settings(
            claim_every_pod=True,
            window=random.choice([4, 1024]),
            policies=POLICIES,
            queueing=Queueing(
                fair_sharing=strategies,
                max_victim_grace_period=LONGEST_GRACE,
                admission_fair_sharing=AdmissionFairSharing(half_life=30, interval=5),
            ),
        )
        self.election = SimpleNamespace(lease_duration=5 * pace, renew_deadline=4 * pace, retry_period=1.5 * pace)
        self.loop = Machines()
        objects = generate(random)
        prepare(objects, luck, self.troubles, pace)
        limits = Random(f"limits {seed}")
        if limits.random() < 0.2 and troubles is None:
            self.troubles.append(RESOURCE_QUOTA)
        if RESOURCE_QUOTA in self.troubles:
            limit_jobs(objects, limits)
        if racks:
            add_topology(objects, Random(f"racks {seed}"))
        if UNRULY_TENANT in self.troubles:
            move_in(objects, luck)
        if FAILING_REQUESTS in self.troubles:
            ask_by_request(objects, elastic)
        self._operators = operators = Random(f"operators {seed}")
        # An operator's pod sets are smaller than the Job that they are made from, so its slices would not suit them.
        if operators.random() < 0.4 and troubles is None and RESOURCE_QUOTA not in self.troubles and not racks:
            self.troubles.append(OPERATORS)
        if OPERATORS in self.troubles:
            hand_to_operators(objects, operators)
        timing = Random(f"backfill {seed}")
        if timing.random() < 0.2 and troubles is None:
            self.troubles.append(BACKFILL)
        if BACKFILL in self.troubles:
            use_backfill(objects, timing, pace)
        spending = Random(f"budgets {seed}")
        # A LeaderWorkerSet's replica never ends, so with a limit it would be stopped and started for ever.
        if spending.random() < 0.2 and troubles is None and OPERATORS not in self.troubles:
            self.troubles.append(BUDGETS)
        if spending.random() < 0.1 and troubles is None:
            self.troubles.append(DECAYED_USAGE)
        if BUDGETS in self.troubles:
            add_budgets(objects, spending, pace)
        if DECAYED_USAGE in self.troubles:
            share_by_usage(objects, spending)
        self._finish_scene(objects)
        self.cluster = Cluster(manifests_of(objects), self.loop.time, self.settings)
        HangingKubelet(self.cluster.store, self.cluster.agenda, None)
        ShakyAutoscaler(self.cluster, self.settings, elastic)
        self.checks = self._new_checks(
            self.weather.tally, self.loop.time, trace, strategies, self.cluster.agenda.start.timestamp()
        )
        self.broker = Broker(self.loop, self.weather, self.checks)
        self.topics = WorkTopics(self.loop, self.weather, self.checks)
        self.server = Server(self.cluster)
        beating = Random(f"takeovers {seed}")
        if beating.random() < 0.3 and troubles is None:
            self.troubles.append(TAKEOVERS)
        self._takeovers = takeovers = Takeovers(self, beating) if TAKEOVERS in self.troubles else None
        self.election = takeovers.election(pace) if takeovers else self.election
        self.processes = []
        self._numbers = count()
        for kind in (Node, Pod, Job, ClusterQueue, Cohort, *REQUEST_KINDS, *KINDS):
            self.cluster.store.listen(kind, self._changed)

    def _finish_scene(self, objects):
        """A subclass may change the manifests, and the settings."""

    def _new_checks(self, *arguments):
        return Checks(*arguments)

    def run(self):
        """Raises `Violation`, or whatever a service raised."""
        logging.disable(logging.WARNING)
        try:
            with (
                patch.object(Estimating, "_give_up", _raise_again),
                noting_steps(),
                asyncio.Runner(loop_factory=lambda: self.loop) as runner,
            ):
                runner.run(self._until_failure())
        finally:
            logging.disable(logging.NOTSET)
        return self

    async def _until_failure(self):
        await asyncio.wait([self.loop.spawn(self._play()), self.loop.failure], return_when=asyncio.FIRST_COMPLETED)
        failure = self.loop.failure.result() if self.loop.failure.done() else None
        for process in self.processes:
            process.dead = True
            process.stop()
        if failure:
            raise failure

    async def _play(self):
        self.cluster.submit(collection_delay=self._luck.choice([1, 3, 45]))
        self.loop.spawn(self.cluster.agenda.run())
        for services in self._deployment():
            self._launch(services)
        await self._storm()
        self.weather.rates = {}
        await asyncio.sleep(_CLEARING * self.weather.pace)
        self._stop_polling()
        await asyncio.sleep(_CALM)
        self.checks.at_rest(self.loop.time() - _CALM / 2, self.cluster.agenda.timestamp().timestamp())
        self._compare_folds()

    def _deployment(self):
        random = self.random
        if random.random() < 0.5:
            return [(*ELECTED, Scorer)] * random.randint(2, 3)
        standbys = random.sample(ELECTED, 2)
        return [(service,) for service in (*ELECTED, *standbys, *[Scorer] * random.randint(1, 3))]

    def _launch(self, services):
        loop, weather, start = self.loop, self.weather, self.cluster.agenda.start.timestamp()
        name = f"{services[0].name if len(services) == 1 else 'all'}-{next(self._numbers)}"
        process = Process(name, services, loop, weather, self._replace)
        client = Client(process, loop, weather, self.server, self.broker, self.checks)
        beats = self._takeovers and any(service.elected for service in services)
        runner = Runner(
            services,
            settings=self.settings,
            bus=Bus(process, loop, weather, self.broker, self.topics),
            kubernetes=client,
            elector=self._takeovers.elector(process, client) if beats else LeaseElector(client, name, self.election),
            clock=lambda: start + loop.time(),
            seed=self.random.getrandbits(32),
        )
        process.start(runner)
        self.processes.append(process)

    def _replace(self, process):
        self.checks.note(f"{process.name} has ended")
        if self._takeovers:
            self._takeovers.ended(process)
        if process in self.processes:
            self.processes.remove(process)
            self.loop.after(self.random.uniform(0, 4), self._launch, process.services)

    def _actors(self):
        """Each with the chance that one of its changes is made at each step."""
        random, luck = self.random, self._luck
        return [
            (Changes(self.cluster, random).changes(), random, random.choice([0, 0.15, 0.5])),
            (Troubles(self.cluster, luck).changes(self.troubles), luck, luck.choice([0.15, 0.4])),
            (UnrulyTenant(self.cluster, luck).changes(), luck, 0.5 * (UNRULY_TENANT in self.troubles)),
            (Owners(self.cluster, self._operators).changes(), self._operators, 0.15 * (OPERATORS in self.troubles)),
            *([(self._takeovers.changes(), self._takeovers.dice, 0.15)] if self._takeovers else []),
        ]

    async def _storm(self):
        random, actors = self.random, self._actors()
        for _ in range(STORM):
            await asyncio.sleep(random.uniform(0, 2) * self.weather.pace)
            for changes, dice, chance in actors:
                if changes and dice.random() < chance and (change := make_one(changes, dice)):
                    self.weather.tally[change] += 1
                    self.checks.note(change)
                    self.cluster.agenda.settle()
            for fault in TIMED_FAULTS:
                if self.processes and self.weather.strikes(fault):
                    self.checks.note(fault)
                    self._strike(fault, random.choice(self.processes))

    def _strike(self, fault, process):
        match fault:
            case "crash at rest":
                process.kill()
            case "pause at rest":
                process.freeze()
            case "clean restart":
                process.stop()
                self._replace(process)
            case "compaction and a cold start":
                self.broker.compact()
                process.kill()
            case "log wiped":
                self.broker.wipe()
            case "log rolled back":
                self.broker.roll_back()
            case "broker outage":
                self.broker.down_until = self.loop.time() + self.random.uniform(1, 8)
            case "API outage":
                self.server.down_until = self.loop.time() + self.random.uniform(1, 8)

    def _stop_polling(self):
        """Hours of renewals would be most of a seed's cost. No leader is restarted, which could hide a stall."""
        self.election.retry_period, self.election.renew_deadline, self.election.lease_duration = 1e5, 2e5, 3e5
        self.server.answers_standbys = False
        if self._takeovers:
            self._takeovers.stop()

    def _changed(self, old, new):
        self.checks.changed(type(new or old).__name__, msgspec.to_builtins(new or old), gone=new is None)

    def _compare_folds(self):
        for process in self.processes:
            state = process.runner.state
            # A State has each large admission whole, and the log has it in parts.
            tables = state.tables | {"admission": state.admissions | state.parts.heads}
            fold = {
                tag: msgspec.json.decode(msgspec.json.encode(dict(table))) for tag, table in tables.items() if table
            }
            if fold != {tag: facts for tag, facts in self.checks.facts().items() if facts}:
                raise Violation("fold", f"{process.name} has another state than the log's")
