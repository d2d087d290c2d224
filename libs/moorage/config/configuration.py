"""Moorage's own Configuration."""

from typing import Any

from msgspec.structs import replace

from moorage.config.fields import Place, decode, positive_seconds
from moorage.config.policies import check_tenant_order
from moorage.config.queueing import QueueingFields, read_queueing
from moorage.config.settings import Settings
from moorage.config.webhook import WebhookSettings
from moorage.model.affinity import Positive
from moorage.model.kafka import KafkaSettings, topic_prefix_fault

_UNSUPPORTED = ("admissionFairSharing", "multiKueue")


class _Configuration(QueueingFields, frozen=True, kw_only=True):
    api_version: str
    kind: str
    adopt_kueue_labels: bool = False
    topic_prefix: str = Settings().topic_prefix
    kafka: KafkaSettings = KafkaSettings()
    window: Positive = Settings().window
    answer_deadline: str | None = None
    webhook: WebhookSettings | None = None
    # They are loaded before either document is read.
    policy_modules: tuple[str, ...] = ()


def apply_own(settings: Settings, content: dict[str, Any], place: Place) -> Settings:
    if used := [name for name in _UNSUPPORTED if name in content]:
        raise place.error(f"Moorage does not support {', '.join(used)}")
    own = decode(content, _Configuration, place)
    check_tenant_order(own.tenant_order, settings.policies, place / "tenantOrder")
    if fault := topic_prefix_fault(own.topic_prefix):
        raise (place / "topicPrefix").error(fault)
    return replace(
        settings,
        kueue_labels=own.adopt_kueue_labels,
        topic_prefix=own.topic_prefix,
        kafka=own.kafka,
        window=own.window,
        answer_deadline=positive_seconds(own.answer_deadline, settings.answer_deadline, place / "answerDeadline"),
        queueing=read_queueing(own, place),
        webhook=own.webhook,
    )
