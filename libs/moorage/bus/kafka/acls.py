"""The least ACLs for each service, and a check at the start that the broker grants them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, get_args

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import for_code

from moorage.bus.kafka.aiokafka_internals import coordinator_error
from moorage.bus.kafka.diagnosis import REFUSALS
from moorage.events.records import Writer
from moorage.events.topics import GROUPS, LAYOUTS, SERVICES
from moorage.events.usage import CHANGELOG_TOPIC, changelog_writer
from moorage.model.meta import Struct

# Kafka's numbers for the operations.
OPERATIONS = {"Read": 3, "Write": 4, "Describe": 8, "DescribeConfigs": 10}
# A broker sends this value when it does not report a topic's allowed operations.
_UNTOLD = -(2**31)


class Acl(Struct, frozen=True):
    """Allows operations on the one resource of exactly this name."""

    service: str
    resource_type: Literal["Topic", "Group", "TransactionalId"]
    name: str
    operations: tuple[str, ...]


def least_acls(service: str, prefix: str, audit_partitions: int = LAYOUTS["audit"].partitions) -> Iterator[Acl]:
    for name, layout in LAYOUTS.items():
        operations = ["Read"] * (service in layout.readers) + ["Write"] * (service in layout.writers)
        if service in SERVICES and (operations or not layout.optional):
            # A service checks every topic that it uses or that must exist. Read and Write imply Describe.
            operations = [*(operations or ["Describe"]), "DescribeConfigs"]
        elif name == "state":
            # Every reader of `state` asks how long deletions are kept.
            operations.append("DescribeConfigs")
        if operations:
            yield Acl(service, "Topic", prefix + name, tuple(operations))
    if service in GROUPS:
        yield Acl(service, "Group", prefix + GROUPS[service], ("Read",))
    if service in get_args(Writer):
        yield Acl(service, "TransactionalId", prefix + service, ("Write",))
    if service in LAYOUTS[CHANGELOG_TOPIC].writers:
        for partition in range(audit_partitions):
            yield Acl(service, "TransactionalId", prefix + changelog_writer(partition), ("Write",))


async def missing_rights(admin: AIOKafkaAdminClient, acls: Iterable[Acl], allowed: Mapping[str, int]) -> list[str]:
    """Describes each of the ACLs that is not granted. `allowed` maps topics to bit masks of the operations allowed."""
    missing = []
    for acl in acls:
        if acl.resource_type == "Topic":
            bits = allowed.get(acl.name, _UNTOLD)
            denied = [name for name in acl.operations if bits != _UNTOLD and not bits >> OPERATIONS[name] & 1]
        else:
            error = for_code(await coordinator_error(admin, acl.resource_type, acl.name))
            denied = list(acl.operations) if issubclass(error, REFUSALS) else []
        if denied:
            missing.append(f"{' and '.join(denied)} on {acl.resource_type} {acl.name}")
    return list(dict.fromkeys(missing))
