"""Real Kafka: one node that is both broker and KRaft controller, or three."""

import os
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

from tests.rig import install, reaper
from tests.rig.process import Process, free_port, run

_EVERY_NODE = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    # As on a shared cluster, so that a topic nobody created fails here too.
    "auto.create.topics.enable": "false",
    # The default of 128 MiB is allocated at start.
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}
_LONE_NODE = {
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    # A dead writer's open transaction stalls readers until this sweep finds it.
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
}

# Topic settings that show compaction within about 2 s, as long as writes keep the segments rolling.
FAST_COMPACTION = {"segment.ms": "500", "delete.retention.ms": "500", "min.cleanable.dirty.ratio": "0.01"}


class Quorum(NamedTuple):
    cluster_id: str
    # By node id, the HOST:PORT of its controller.
    voters: dict[int, str]

    @classmethod
    def of(cls, nodes: int) -> Self:
        return cls(secrets.token_hex(11), {node: f"127.0.0.1:{free_port()}" for node in range(1, nodes + 1)})


class Kafka:
    """`with` starts the node, and at its end kills it and removes its data. `settings` override the broker's."""

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        listeners: Sequence[str] = (),
        format_options: Sequence[str] = (),
        relayed: str | None = None,
        plugins: Path | None = None,
        quorum: Quorum | None = None,
        node: int = 1,
        log_dir: Path | None = None,
    ) -> None:
        """`listeners` are further protocols, such as "SASL_SSL". `addresses` has the HOST:PORT of each.

        `relayed` is the HOST:PORT of a relay to the plain listener "RELAYED", whose clients are told to keep using the
        relay. `plugins` is a folder of Java classes that `settings` may name. With `quorum` it is one `node` of that.
        """
        self.address = f"127.0.0.1:{free_port()}"
        self.addresses = {"PLAINTEXT": self.address} | {name: f"127.0.0.1:{free_port()}" for name in listeners}
        own, heap = ({}, "384m") if quorum else (_LONE_NODE, "1g")
        quorum = quorum or Quorum.of(1)
        self._format_options = [f"--cluster-id={quorum.cluster_id}", *format_options]
        protocols = ",".join(f"{name}:{name}" for name in self.addresses)
        told = dict(self.addresses)
        if relayed:
            self.addresses["RELAYED"], told["RELAYED"] = f"127.0.0.1:{free_port()}", relayed
            protocols += ",RELAYED:PLAINTEXT"
        bound, advertised = (",".join(f"{name}://{at}" for name, at in each.items()) for each in (self.addresses, told))
        self._state = reaper.scratch_directory()
        self._properties = self._state / "server.properties"
        properties = {
            **_EVERY_NODE,
            **own,
            "node.id": node,
            "listeners": f"{bound},CONTROLLER://{quorum.voters[node]}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": ",".join(f"{each}@{at}" for each, at in quorum.voters.items()),
            "log.dirs": self._state / "data",
            **(settings or {}),
        }
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        self._java = [
            install.java(),
            f"-Xmx{heap}",
            # A killed JVM leaves its performance counters and its native libraries behind in temporary files.
            "-XX:-UsePerfData",
            f"-Djava.io.tmpdir={self._state}",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-cp",
            os.pathsep.join(str(each) for each in (install.kafka_jars() / "*", plugins) if each),
        ]
        command = [*self._java, "kafka.Kafka", self._properties]
        self.process = Process(f"kafka-{node}", command, ready="Kafka Server started", log_dir=log_dir)

    def __enter__(self) -> Self:
        run([*self._java, "kafka.tools.StorageTool", "format", *self._format_options, "--config", self._properties])
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        shutil.rmtree(self._state, ignore_errors=True)

    def start(self) -> None:
        """Start it on the same port and data as before."""
        self.process.start()

    def stop(self) -> None:
        """Shut down cleanly. `process.kill()` is the crash."""
        self.process.stop(timeout=60)


class ThreeBrokers:
    """Three nodes with Kafka's own defaults for replication and timeouts, apart from `settings`."""

    def __init__(self, settings: Mapping[str, object] | None = None, *, log_dir: Path | None = None) -> None:
        quorum = Quorum.of(3)
        self.nodes = {node: Kafka(settings, quorum=quorum, node=node, log_dir=log_dir) for node in quorum.voters}
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self) -> Self:
        try:
            # None is ready before the quorum is.
            with ThreadPoolExecutor(len(self.nodes)) as threads:
                list(threads.map(Kafka.__enter__, self.nodes.values()))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes.values():
            node.__exit__()

    def controller(self) -> int:
        """The node that is the active controller."""
        said = re.compile(r"Becoming the active controller at epoch (\d+)")
        return max((int(epoch), id) for id, node in self.nodes.items() for epoch in said.findall(node.process.log))[1]
