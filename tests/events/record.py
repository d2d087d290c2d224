"""`python -m tests.events.record` records the current format from `moorage run`, on real Kafka and Kubernetes.

Run it when the format's version is raised. Once a version is released, its recording must never change.
"""

import sys

from moorage.events.codec import FORMAT
from tests.events import scenario
from tests.events.recording import Recording, path_of, save
from tests.events.traffic import capture
from tests.live.cluster import Cluster
from tests.rig import reaper
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane


def record():
    with Kafka() as broker, ControlPlane() as plane:
        cluster = Cluster(plane, reaper.scratch_directory())
        cluster.install_crds()
        try:
            cluster.run(kafka=broker.address, history=True)
            kinds = scenario.play(cluster)
            cluster.wait(lambda: scenario.complete(capture(broker, "moorage.")), "traffic on every topic")
        finally:
            cluster.stop()
        return Recording(capture(broker, "moorage."), [each for kind in kinds for each in plane.api.list(kind)])


if __name__ == "__main__":
    recording, version = record(), FORMAT.decode()
    if missing := recording.missing():
        sys.exit(f"the log has no {', '.join(missing)}: extend tests/events/scenario.py")
    save(recording, version)
    print(f"wrote {len(recording.records)} records to {path_of(version)}")
