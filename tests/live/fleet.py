"""Moorage in production form: a process for each service on Kafka, and the webhook apart."""

from tests.rig.moorage import SERVICES
from tests.rig.process import stop_all
from tests.rig.topics import Topics
from tests.rig.webhook import install_webhook, wait_answering


class Fleet:
    def __init__(self, cluster, kafka, prefix):
        self.cluster = cluster
        self.prefix = prefix
        self.topics = Topics(kafka, prefix)
        # By service, the process that decides.
        self.leaders = {}
        self._on_kafka = {"kafka": kafka, "prefix": prefix}
        cluster.start(["webhook"], configuration={"webhook": install_webhook(cluster.plane)})
        self.start_all()
        wait_answering(cluster.plane)

    def start(self, service, **options):
        [process] = self.cluster.start([service], **self._on_kafka, **options)
        return process

    def start_all(self):
        self.leaders = {service: self.start(service) for service in SERVICES}

    def stand_by(self, service, **options):
        """Returns another replica once it has read the log."""
        process = self.start(service, **options)
        self.cluster.wait(lambda: process.get("/readyz").status == 200, f"another {service} to read the log")
        return process

    def wait_deciding(self):
        for process in self.leaders.values():
            process.wait_deciding()

    def promote(self, service, process):
        """Waits for it to take over."""
        self.leaders[service] = process.wait_deciding()

    def stop(self, *processes):
        stop_all(processes, 60)
        assert [process.returncode for process in processes] == [0] * len(processes)

    def hasten_expiry(self, *services):
        """Leases last an hour here, so that a busy machine loses none. Candidates wait out what the Lease says."""
        for service in services:
            self.cluster.api.patch("Lease", f"moorage-{service}", {"spec": {"leaseDurationSeconds": 1}}, "kube-system")

    def restarts(self):
        """By service, how often it has started over."""
        return {service: process.metric("moorage_restarts_total") for service, process in self.leaders.items()}
