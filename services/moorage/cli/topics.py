"""`moorage topics`."""

from collections.abc import Iterator

from moorage.cli.bus import ConfigOption
from moorage.cli.output import Format, FormatOption, show, table


def topics(config: ConfigOption = None, output: FormatOption = Format.TABLE) -> None:
    """Print the Kafka topics to create, and the least ACLs for each service. It connects to nothing."""
    from moorage.bus.kafka.acls import least_acls
    from moorage.bus.kafka.topics import REPLICAS, partitions_of, topic_spec
    from moorage.config import load_settings
    from moorage.events.topics import COMMANDS, LAYOUTS, SERVICES

    settings = load_settings(config or [], live=False)
    specs = [topic_spec(name, settings.topic_prefix, settings.kafka, REPLICAS, {}) for name in LAYOUTS]
    partitions = partitions_of("audit", settings.kafka, {})
    acls = [acl for service in (*SERVICES, COMMANDS) for acl in least_acls(service, settings.topic_prefix, partitions)]

    def sections() -> Iterator[str]:
        yield table(
            ["TOPIC", "PARTITIONS", "REPLICAS", "CONFIGS"],
            ([spec.name, str(spec.partitions), str(spec.replication_factor), _pairs(spec.configs)] for spec in specs),
        )
        yield table(
            ["SERVICE", "RESOURCE", "NAME", "OPERATIONS"],
            ([acl.service, acl.resource_type, acl.name, ",".join(acl.operations)] for acl in acls),
        )

    show({"topics": specs, "acls": acls}, output, sections)


def _pairs(configs: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in configs.items())
