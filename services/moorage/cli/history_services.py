"""The two services that only Kafka can host."""

from collections.abc import Sequence

from moorage.accountant.service import Accountant
from moorage.auditor.service import Auditor
from moorage.bus.kafka import Cluster
from moorage.runtime.leases import Elector
from moorage.runtime.settings import Settings


def history_services(
    names: Sequence[str], cluster: Cluster, elector: Elector, settings: Settings
) -> list[Auditor | Accountant]:
    services: list[Auditor | Accountant] = []
    if Auditor.name in names:
        services.append(Auditor(cluster, elector, settings.policies))
    if Accountant.name in names:
        services.append(Accountant(cluster))
    return services
