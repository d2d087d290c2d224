"""The `kafka` block, `--bus` and `moorage topics`, with no broker."""

import json

import msgspec
import pytest

from moorage.bus.kafka.topics import topic_spec
from moorage.cli.bus import kafka_cluster
from moorage.cli.output import Format
from moorage.cli.topics import topics
from moorage.config import load_settings
from moorage.model.errors import BadInput
from moorage.model.kafka import KafkaSettings
from tests.rig.certificates import Authority

LOGIN = {"mechanism": "PLAIN", "username": "u", "passwordFile": "password"}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(kafka, **fields):
        content = {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "kafka": kafka, **fields}
        (tmp_path / "config.json").write_text(json.dumps(content))
        return ["config.json"]

    monkeypatch.chdir(tmp_path)
    authority = Authority("CA")
    certificate, locked = authority.issue("u", b"sesame")
    files = {"tls.crt": certificate, "locked.key": locked, "other.key": authority.issue("v")[1], "empty": b"\r\n"}
    files |= {"password": b"wrong sesame\n", "two": b"sesame\nsesame\n", "utf16": "sesame".encode("utf-16")}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    return write


@pytest.mark.parametrize(
    ("kafka", "message"),
    [
        ({"sasl": LOGIN | {"password": "sesame"}}, "kafka.sasl: unknown field 'password'"),
        ({"sasl": LOGIN | {"mechanism": "GSSAPI"}}, "does not support the mechanism 'GSSAPI'"),
        ({"sasl": LOGIN | {"usernameFile": "u"}}, "either username or usernameFile"),
        ({"sasl": LOGIN | {"passwordFile": "absent"}}, "passwordFile: cannot read absent: No such file"),
        ({"sasl": LOGIN | {"passwordFile": "empty"}}, "passwordFile: empty is empty"),
        ({"sasl": LOGIN | {"passwordFile": "two"}}, "must hold one line"),
        ({"sasl": LOGIN | {"passwordFile": "utf16"}}, "is not UTF-8 text"),
        ({"tls": {"caFile": "."}}, "caFile: cannot read .: Is a directory"),
        ({"tls": {"caFile": "password"}}, "holds no certificate"),
        ({"tls": {"certFile": "tls.crt"}}, "both certFile and keyFile"),
        ({"tls": {"certFile": "tls.crt", "keyFile": "other.key"}}, "not a certificate and its key"),
        ({"tls": {"certFile": "tls.crt", "keyFile": "locked.key"}}, "is encrypted, so give keyPasswordFile"),
        ({"tls": {"certFile": "tls.crt", "keyFile": "locked.key", "keyPasswordFile": "password"}}, "password opens"),
        ({"replicationFactor": 2, "minInSyncReplicas": 3}, "at least as large"),
        ({"requestPartitions": 0}, "kafka.requestPartitions: Expected `int` >= 1"),
        ({"auditRetention": "90 days"}, "auditRetention: '90 days' is not a duration"),
        ({"auditRetention": "0"}, "at least 1h, or forever"),
    ],
)
def test_a_mistake_is_named_without_any_secret(configure, kafka, message):
    with pytest.raises(BadInput, match=message) as failure:
        kafka_cluster("kafka://127.0.0.1:1", load_settings(configure(kafka), live=True))
    assert "sesame" not in str(failure.value)


@pytest.mark.parametrize(
    ("bus", "message"), [("kafka://u:sesame@127.0.0.1:1", "no user or password"), ("memory", "only Kafka keeps")]
)
def test_a_bus_that_cannot_serve_is_refused(bus, message):
    with pytest.raises(BadInput, match=message) as failure:
        kafka_cluster(bus, load_settings([], live=True))
    assert "sesame" not in str(failure.value)


@pytest.mark.parametrize(("brokers", "replicas", "in_sync"), [(1, 1, "1"), (2, 1, "1"), (3, 3, "2"), (9, 3, "2")])
def test_topics_are_replicated_where_there_are_three_brokers(brokers, replicas, in_sync):
    spec = topic_spec("state", "", KafkaSettings(), brokers, {})
    assert (spec.replication_factor, spec.configs["min.insync.replicas"]) == (replicas, in_sync)


def test_moorage_topics_follows_the_configuration_and_reads_no_secret(configure, capsys):
    kafka = {"replicationFactor": 5, "minInSyncReplicas": 3, "auditPartitions": 4, "auditRetention": "7d"}
    config = configure(kafka | {"sasl": LOGIN | {"passwordFile": "absent"}}, topicPrefix="blue.")
    topics(config, Format.YAML)
    plan = msgspec.yaml.decode(capsys.readouterr().out)
    assert [each["name"] for each in plan["topics"] + plan["acls"] if not each["name"].startswith("blue.")] == []
    configs = {"cleanup.policy": "delete", "retention.ms": "604800000", "min.insync.replicas": "3"}
    assert {"name": "blue.audit", "partitions": 4, "replicationFactor": 5, "configs": configs} in plan["topics"]
    writers = {acl["service"] for acl in plan["acls"] if acl["name"] == "blue.state" and "Write" in acl["operations"]}
    assert writers == {"watcher", "binder"}

    topics(config, Format.TABLE)
    assert ["scorer", "Group", "blue.scorers", "Read"] in map(str.split, capsys.readouterr().out.splitlines())
