"""Topics on a real broker that refuses some of their settings."""

from pathlib import Path

import pytest

from moorage.bus.kafka import Cluster
from moorage.bus.kafka.aiokafka_internals import topic_setting
from moorage.bus.kafka.topics import prepare_topics
from moorage.events.topics import LAYOUTS, LIVENESS_TOPIC
from moorage.model.errors import Unavailable
from moorage.model.kafka import KafkaSettings
from tests.rig import install
from tests.rig.kafka import Kafka
from tests.rig.process import run

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosted")
    source = Path(__file__).with_name("HostedPolicy.java")
    run([install.javac(), "-proc:none", "-cp", install.kafka_jars() / "*", "-d", folder, source])
    with Kafka({"create.topic.policy.class.name": "HostedPolicy"}, plugins=folder, log_dir=folder) as broker:
        yield broker


async def settings_of(cluster, name, *keys):
    async with cluster.admin() as admin:
        return [await topic_setting(admin, cluster.prefix + name, key) for key in keys]


async def test_topics_are_made_without_the_settings_that_the_broker_fixes(hosted, prefix, caplog):
    cluster = Cluster(hosted.address, f"fixed.{prefix}")

    assert set(await prepare_topics(cluster)) == LAYOUTS.keys() - {LIVENESS_TOPIC}

    assert await settings_of(cluster, "state", "cleanup.policy", "min.compaction.lag.ms") == ["compact", "0"]
    assert await settings_of(cluster, "audit", "retention.ms") == ["7776000000"]
    assert await settings_of(cluster, "requests", "retention.ms") == ["300000"]
    assert f"{prefix}requests have segment.ms=300000, min.insync.replicas=1, so its own values apply" in caplog.text


async def test_only_the_values_that_are_refused_are_left_out(hosted, prefix):
    cluster = Cluster(hosted.address, f"bounded.{prefix}", KafkaSettings(audit_retention="7d"))

    await prepare_topics(cluster)

    assert await settings_of(cluster, "state", "segment.ms") == ["3600000"]
    assert await settings_of(cluster, "requests", "segment.ms") == ["604800000"]


@pytest.mark.parametrize(
    ("rules", "settings", "refusal"),
    [
        ("bounded", {}, "audit: retention.ms is out of bounds"),
        ("fixed", {"replication_factor": 1, "min_in_sync_replicas": 1}, "owner: a setting cannot be changed"),
    ],
)
async def test_what_the_configuration_promises_is_never_left_out(hosted, prefix, rules, settings, refusal):
    with pytest.raises(Unavailable, match=f"refuses to create the topic {rules}.{prefix}{refusal}"):
        await prepare_topics(Cluster(hosted.address, f"{rules}.{prefix}", KafkaSettings(**settings)))
