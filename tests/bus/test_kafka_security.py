"""TLS, SASL and ACLs, on a real broker with four listeners and an authorizer."""

import asyncio
import json
import logging
import traceback

import msgspec
import pytest
from aiokafka.admin import NewTopic
from aiokafka.protocol.admin import CreateAclsRequest

from moorage.bus.kafka import Cluster, Tenant
from moorage.bus.kafka.acls import OPERATIONS
from moorage.bus.kafka.aiokafka_internals import describe
from moorage.bus.kafka.topics import prepare_optional_topic, prepare_topics
from moorage.events.topics import COMMANDS, LAYOUTS, LIVENESS_TOPIC, SERVICES
from moorage.model.errors import BadInput, Unavailable
from moorage.model.kafka import KafkaSettings
from tests.bus.helpers import administering
from tests.events import scenario
from tests.events.traffic import capture, validate
from tests.live.cluster import Cluster as LiveCluster
from tests.rig.certificates import Authority
from tests.rig.moorage import PROGRAM, Moorage, bytecode_cache
from tests.rig.process import run, wait_for
from tests.rig.secure_kafka import SecureKafka, password_of

pytestmark = pytest.mark.server

RESOURCE_TYPES = {"Topic": 2, "Group": 3, "TransactionalId": 5}
LITERAL = ALLOW = 3
SMALL = {"requestPartitions": 2, "auditPartitions": 2}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SecureKafka([*SERVICES, COMMANDS, "nobody"], log_dir=tmp_path_factory.mktemp("kafka")) as started:
        yield started


class Secrets:
    """Writes a client's files, and gives the parts of the `kafka` block that name them."""

    def __init__(self, broker, folder):
        self.broker, self.folder = broker, folder
        self.trust = {"tls": {"caFile": str(broker.ca_file)}}

    def file(self, name, content):
        (self.folder / name).write_bytes(content)
        return str(self.folder / name)

    def login(self, user, mechanism="SCRAM-SHA-512", password=None):
        file = self.file(f"{user}.password", password or f"{password_of(user)}\n".encode())
        return {"sasl": {"mechanism": mechanism, "username": user, "passwordFile": file}}

    def certified(self, user, authority=None, password=b""):
        certificate, key = (authority or self.broker.authority).issue(user, password)
        files = {"certFile": self.file("tls.crt", certificate), "keyFile": self.file("tls.key", key)}
        if password:
            files["keyPasswordFile"] = self.file("key.password", password + b"\n")
        return {"tls": self.trust["tls"] | files}

    def cluster(self, listener, block, prefix="p."):
        return Cluster(self.broker.addresses[listener], prefix, msgspec.convert(block, KafkaSettings))


@pytest.fixture
def secrets(broker, tmp_path):
    return Secrets(broker, tmp_path)


@pytest.fixture(autouse=True)
def no_password_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "aiokafka")
    yield
    assert [record for record in caplog.get_records("call") if "sesame" in record.getMessage()] == []


def as_windows_saves(content):
    return b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")


async def is_admin(cluster):
    async with cluster.admin() as admin:
        # Others are not told whether it exists.
        return await describe(admin, "absent") is None


WAYS_IN = {
    "PLAIN": lambda s: ("SASL_SSL", s.trust | s.login("admin", "PLAIN")),
    "SCRAM-SHA-256": lambda s: ("SASL_SSL", s.trust | s.login("admin", "SCRAM-SHA-256")),
    "SCRAM-SHA-512": lambda s: ("SASL_SSL", s.trust | s.login("admin")),
    "SCRAM without TLS": lambda s: ("SASL_PLAINTEXT", s.login("admin")),
    "a certificate": lambda s: ("SSL", s.certified("admin")),
    "an encrypted key": lambda s: ("SSL", s.certified("admin", password=b"sesame")),
    "no newline": lambda s: ("SASL_PLAINTEXT", s.login("admin", password=password_of("admin").encode())),
    "BOM and CRLF": lambda s: (
        "SASL_SSL",
        {"tls": {"caFile": s.file("ca.crt", as_windows_saves(s.broker.authority.certificate))}}
        | s.login("admin", password=as_windows_saves(f"{password_of('admin')}\n".encode())),
    ),
}


@pytest.mark.parametrize("way", WAYS_IN)
async def test_the_broker_knows_who_it_is(secrets, way):
    cluster = secrets.cluster(*WAYS_IN[way](secrets))
    assert await is_admin(cluster)
    assert "sesame" not in repr([vars(cluster), vars(cluster.security), cluster.security.for_client()])


MISTAKES = [
    ("rejects the user 'admin' or the", lambda s: ("SASL_SSL", s.trust | s.login("admin", "PLAIN", b"sesame"))),
    ("rejects the user 'admin' or the", lambda s: ("SASL_SSL", s.trust | s.login("admin", password=b"sesame"))),
    ("certificate is not trusted", lambda s: ("SASL_SSL", {"tls": {}} | s.login("admin"))),
    ("needs TLS", lambda s: ("SASL_SSL", s.login("admin", "PLAIN"))),
    ("needs TLS", lambda s: ("SSL", {})),
    ("takes no TLS", lambda s: ("PLAINTEXT", s.trust)),
    ("takes no TLS", lambda s: ("SASL_PLAINTEXT", s.trust | s.login("admin"))),
    ("takes no SASL", lambda s: ("PLAINTEXT", s.login("admin"))),
    (r"needs SASL \(PLAIN, SCRAM-SHA-256, SCRAM-SHA-512\)", lambda s: ("SASL_SSL", s.trust)),
    ("does not take PLAIN, only SCRAM-SHA-512", lambda s: ("SASL_PLAINTEXT", s.login("admin", "PLAIN"))),
    ("may need a client certificate", lambda s: ("SSL", s.trust)),
    ("may not trust the certificate", lambda s: ("SSL", s.certified("admin", Authority("Stranger")))),
]


@pytest.mark.parametrize(("message", "mistake"), MISTAKES)
async def test_a_mistake_is_named(secrets, message, mistake):
    cluster = secrets.cluster(*mistake(secrets))
    with pytest.raises(Unavailable, match=f"{cluster.servers}: .*{message}") as failure:
        await prepare_topics(cluster)
    with_locals = traceback.TracebackException.from_exception(failure.value, capture_locals=True)
    assert "sesame" not in "".join(with_locals.format())


async def reconnect(admin):
    await asyncio.gather(*(connection.close() for connection in admin._client._conns.values()))


async def test_an_open_client_takes_a_rotated_password_when_it_reconnects(secrets):
    def rotate(user):
        password = secrets.file("password", password_of(user).encode())
        return {
            "mechanism": "SCRAM-SHA-512",
            "usernameFile": secrets.file("user", user.encode()),
            "passwordFile": password,
        }

    async with secrets.cluster("SASL_PLAINTEXT", {"sasl": rotate("nobody")}).admin() as admin:
        with pytest.raises(Exception, match="TopicAuthorizationFailed"):
            await describe(admin, "absent")
        rotate("admin")
        await reconnect(admin)
        assert await describe(admin, "absent") is None


async def test_an_open_client_takes_a_rotated_certificate_when_it_reconnects(secrets):
    cluster = secrets.cluster("SSL", secrets.certified("nobody"))
    async with cluster.admin() as admin:
        with pytest.raises(Exception, match="TopicAuthorizationFailed"):
            await describe(admin, "absent")
        # Halfway through, it is an outage and no reason to exit.
        secrets.file("tls.crt", secrets.broker.authority.issue("admin")[0])
        with pytest.raises(Unavailable, match="not a certificate and its key"):
            await is_admin(cluster)
        secrets.certified("admin")
        await reconnect(admin)
        assert await describe(admin, "absent") is None


async def provide(broker, topics, acls):
    """Does what an administrator would with the output of `moorage topics`."""
    async with administering(broker) as admin:
        for acl in acls:
            for operation in acl["operations"]:
                resource = RESOURCE_TYPES[acl["resourceType"]], acl["name"], LITERAL
                request = CreateAclsRequest(*resource, f"User:{acl['service']}", "*", OPERATIONS[operation], ALLOW)
                assert (await admin._send_request(request)).creation_responses[0][0] == 0
        # The broker learns of things in order, so once it knows the topics it knows the ACLs.
        for each in topics:
            await admin.create_topics(
                [NewTopic(each["name"], each["partitions"], each["replicationFactor"], topic_configs=each["configs"])]
            )
            while not await describe(admin, each["name"]):  # noqa: ASYNC110
                await asyncio.sleep(0.02)


def configuration(secrets, prefix, block):
    content = {"apiVersion": "moorage.dev/v1", "kind": "Configuration", "topicPrefix": prefix, "kafka": block}
    return f"--config={secrets.file('config.json', json.dumps(content).encode())}"


def printed(secrets, prefix):
    config = configuration(secrets, prefix, SMALL | {"replicationFactor": 1})
    return json.loads(run([PROGRAM, "topics", "-o", "json", config], env=bytecode_cache()))


async def test_what_the_acls_lack_is_named_before_anything_is_written(secrets, broker, prefix):
    async def refusal(*services):
        cluster = secrets.cluster("SASL_PLAINTEXT", secrets.login("binder"), prefix)
        cluster.tenant = Tenant("uid", services)
        with pytest.raises(Unavailable, match="moorage topics") as failure:
            await prepare_topics(cluster)
        return str(failure.value).replace(prefix, "")

    plan = printed(secrets, prefix)
    assert "Read and Write and DescribeConfigs on Topic state" in await refusal("binder")
    await provide(broker, plan["topics"][1:], [acl for acl in plan["acls"] if acl["service"] == "binder"])
    assert "do not allow Write on TransactionalId watcher." in await refusal("watcher")
    assert "allow Read on Topic requests, Write on Topic proposals, Read on Group scorers." in await refusal("scorer")
    assert "refuses to create the topic owner" in await refusal("binder")


@pytest.mark.parametrize("lacking", ["topics", "acls"])
async def test_the_topic_for_heartbeats_and_the_rights_to_it_can_be_done_without(secrets, broker, prefix, lacking):
    plan = printed(secrets, prefix)
    plan[lacking] = [each for each in plan[lacking] if each["name"] != prefix + LIVENESS_TOPIC]
    await provide(broker, plan["topics"], [acl for acl in plan["acls"] if acl["service"] == "binder"])
    cluster = secrets.cluster("SASL_PLAINTEXT", secrets.login("binder"), prefix)
    cluster.tenant = Tenant("uid", ("binder",))

    await prepare_topics(cluster)

    with pytest.raises(BadInput, match=f"[Tt]opic {prefix}{LIVENESS_TOPIC}.*`moorage topics`"):
        await prepare_optional_topic(cluster, LIVENESS_TOPIC)


def test_each_service_runs_with_only_its_own_acls_and_all_its_traffic_fits_the_schemas(
    secrets, broker, prefix, shared_control_plane, tmp_path
):
    plan = printed(secrets, prefix)
    asyncio.run(provide(broker, plan["topics"], plan["acls"]))
    cluster, address = LiveCluster(shared_control_plane, tmp_path), broker.addresses["SASL_SSL"]
    cluster.install_crds()
    try:
        for service in SERVICES:
            block = secrets.trust | secrets.login(service) | SMALL
            cluster.start(
                [service], kafka=address, prefix=prefix, configuration={"kafka": block, "console": {"port": 0}}
            )
        for process in cluster.processes:
            process.wait_deciding()
        scenario.play(cluster)
        records = cluster.wait(lambda: scenario.complete(capture(broker, prefix)), "traffic on every topic")
        config = configuration(secrets, prefix, secrets.trust | secrets.login(COMMANDS))
        for command in (["usage"], ["audit"], ["get", "queues"]):
            assert "research" in run([PROGRAM, *command, f"--bus=kafka://{address}", config], env=bytecode_cache())
    finally:
        cluster.stop()

    assert {record.topic for record in records} == set(LAYOUTS)
    validate(records)
    owners = {json.loads(record.value)["cluster"] for record in records if record.topic == "owner"}
    assert owners == {cluster.api.get("Namespace", "kube-system")["metadata"]["uid"]}
    assert [process.name for process in cluster.processes if "sesame" in process.log or "ACL" in process.log] == []


def test_on_another_clusters_topics_it_exits_having_written_nothing(broker, prefix, shared_control_plane, tmp_path):
    theirs = Cluster(broker.address, prefix, msgspec.convert(SMALL, KafkaSettings))
    theirs.tenant = Tenant("their-uid", ())
    asyncio.run(prepare_topics(theirs))

    with Moorage(shared_control_plane.kubeconfig, kafka=broker.address, prefix=prefix, log_dir=tmp_path) as moorage:
        wait_for(lambda: not moorage.alive, 90, "it to exit")

    assert moorage.returncode == 2
    assert "belong to another Kubernetes cluster: its kube-system namespace has the uid their-uid" in moorage.log
    assert [record.topic for record in capture(broker, prefix)] == ["owner"]
