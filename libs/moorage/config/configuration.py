"""Moorage's own Configuration. The fields that it shares with Kueue's have Kueue's defaults and checks."""

from math import ceil
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from moorage.config.console import ConsoleSettings
from moorage.config.device_mappings import check_mappings
from moorage.config.fields import Place, decode, positive_seconds, refuse_repeats, seconds
from moorage.config.labels import check_key, check_label_selector
from moorage.config.policies import check_tenant_order
from moorage.config.settings import Settings
from moorage.config.webhook import WebhookSettings
from moorage.model.adapters import Adapter
from moorage.model.affinity import Positive
from moorage.model.controllers import Count
from moorage.model.device_mappings import DeviceClassMapping
from moorage.model.kafka import KafkaSettings, topic_prefix_fault
from moorage.model.meta import Struct
from moorage.model.names import NAMESPACE_NAME
from moorage.model.policies import PolicyChoice
from moorage.model.quantity import amount
from moorage.model.queueing import AdmissionFairSharing, FairSharingStrategy, Queueing, Transformation, WaitForPodsReady
from moorage.model.selectors import LabelSelector, Selector, flatten, matches
from moorage.rules.known_kinds import KINDS

_UNSUPPORTED = ("multiKueue",)
_BOTH: tuple[FairSharingStrategy, ...] = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


class _FairSharing(Struct, frozen=True):
    enable: bool = True
    preemption_strategies: tuple[FairSharingStrategy, ...] = ()


class _AdmissionFairSharing(Struct, frozen=True):
    usage_half_life_time: str | None = None
    usage_sampling_interval: str | None = None
    resource_weights: dict[str, Annotated[float, Meta(ge=0, le=1e18)]] = {}


class _RequeuingStrategy(Struct, frozen=True):
    timestamp: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit_count: Count | None = None
    backoff_base_seconds: Count = 60
    backoff_max_seconds: Count = 3600


class _WaitForPodsReady(Struct, frozen=True):
    # Only v1beta1 has it, so it also says whose defaults apply.
    enable: bool | None = None
    timeout: str | None = None
    recovery_timeout: str | None = None
    block_admission: bool = False
    requeuing_strategy: _RequeuingStrategy = _RequeuingStrategy()


class _Resources(Struct, frozen=True):
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()
    # Declared so that it is refused by name.
    quota_check_strategy: str = "BlockUndeclared"


class _Configuration(Struct, frozen=True, kw_only=True):
    api_version: str
    kind: str
    adopt_kueue_labels: bool = False
    topic_prefix: str = Settings().topic_prefix
    kafka: KafkaSettings = KafkaSettings()
    window: Positive = Settings().window
    answer_deadline: str | None = None
    webhook: WebhookSettings | None = None
    console: ConsoleSettings | None = None
    # They are loaded before either document is read.
    policy_modules: tuple[str, ...] = ()
    workload_kinds: tuple[Adapter, ...] = ()
    # The rest make up `Settings.queueing`.
    fair_sharing: _FairSharing | None = None
    admission_fair_sharing: _AdmissionFairSharing = _AdmissionFairSharing()
    wait_for_pods_ready: _WaitForPodsReady | None = None
    resources: _Resources = _Resources()
    managed_jobs_namespace_selector: LabelSelector | None = None
    manage_jobs_without_queue_name: bool = False
    arrival_deadline: str | None = None
    max_victim_grace_period: str | None = None
    backfill_patience: str | None = None
    tenant_order: PolicyChoice | None = None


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
        queueing=_queueing(own, place),
        webhook=own.webhook,
        console=own.console,
        adapters=_adapters(settings.adapters, own.workload_kinds, place / "workloadKinds"),
    )


def _adapters(built_in: tuple[Adapter, ...], written: tuple[Adapter, ...], place: Place) -> tuple[Adapter, ...]:
    """One that is written replaces the built-in one of its kind."""
    refuse_repeats((each.kind for each in written), place)
    for index, adapter in enumerate(written):
        if adapter.kind in KINDS:
            raise (place / index / "kind").error(f"Moorage already reads another kind that is named {adapter.kind}")
    return tuple({each.kind: each for each in (*built_in, *written)}.values())


def _queueing(written: _Configuration, place: Place) -> Queueing:
    _check_resources(written.resources, place / "resources")
    usual = Queueing().max_victim_grace_period
    grace = positive_seconds(written.max_victim_grace_period, usual, place / "maxVictimGracePeriod")
    return Queueing(
        fair_sharing=_strategies(written.fair_sharing, place / "fairSharing"),
        exclude_resource_prefixes=written.resources.exclude_resource_prefixes,
        transformations=written.resources.transformations,
        device_class_mappings=written.resources.device_class_mappings,
        wait_for_pods_ready=_pods_ready(written.wait_for_pods_ready, place / "waitForPodsReady"),
        managed_namespaces=_managed(written.managed_jobs_namespace_selector, place / "managedJobsNamespaceSelector"),
        manage_jobs_without_queue_name=written.manage_jobs_without_queue_name,
        arrival_deadline=positive_seconds(
            written.arrival_deadline, Queueing().arrival_deadline, place / "arrivalDeadline"
        ),
        max_victim_grace_period=ceil(grace),
        backfill_patience=positive_seconds(
            written.backfill_patience, Queueing().backfill_patience, place / "backfillPatience"
        ),
        admission_fair_sharing=_decay(written.admission_fair_sharing, place / "admissionFairSharing"),
        tenant_order=written.tenant_order,
    )


def _decay(written: _AdmissionFairSharing, place: Place) -> AdmissionFairSharing:
    usual, half_life = AdmissionFairSharing(), written.usage_half_life_time
    for resource in written.resource_weights:
        check_key(resource, place / "resourceWeights")
    return AdmissionFairSharing(
        half_life=usual.half_life if half_life is None else seconds(half_life, place / "usageHalfLifeTime"),
        interval=positive_seconds(written.usage_sampling_interval, usual.interval, place / "usageSamplingInterval"),
        weights=written.resource_weights,
    )


def _strategies(written: _FairSharing | None, place: Place) -> tuple[FairSharingStrategy, ...]:
    if written is None or not written.enable:
        return ()
    strategies = written.preemption_strategies or _BOTH
    if len(strategies) > 1 and strategies != _BOTH:
        raise (place / "preemptionStrategies").error(f"must be one strategy alone, or {' and then '.join(_BOTH)}")
    return strategies


def _pods_ready(written: _WaitForPodsReady | None, place: Place) -> WaitForPodsReady | None:
    if written is None or written.enable is False:
        return None
    if written.block_admission:
        (place / "blockAdmission").warn("has no effect, and is not needed: a workload starts only with a slot per pod")
    v1beta1 = written.enable
    timeout = positive_seconds(written.timeout, 300.0 if v1beta1 else 1800.0, place / "timeout")
    recovery = 0.0 if v1beta1 else timeout
    if written.recovery_timeout is not None:
        recovery = seconds(written.recovery_timeout, place / "recoveryTimeout")
    requeuing = written.requeuing_strategy
    return WaitForPodsReady(
        timeout=timeout,
        recovery_timeout=recovery,
        requeue_at_eviction=requeuing.timestamp == "Eviction",
        backoff_limit_count=requeuing.backoff_limit_count,
        backoff_base=float(requeuing.backoff_base_seconds),
        backoff_max=float(requeuing.backoff_max_seconds),
    )


def _check_resources(written: _Resources, place: Place) -> None:
    check_mappings(written.device_class_mappings, place / "deviceClassMappings")
    if written.quota_check_strategy != "BlockUndeclared":
        raise place.error("Moorage does not support a quotaCheckStrategy other than BlockUndeclared")
    refuse_repeats((each.input for each in written.transformations), place / "transformations")
    for index, transformation in enumerate(written.transformations):
        here = place / "transformations" / index
        check_key(transformation.input, here / "input")
        if transformation.multiply_by:
            check_key(transformation.multiply_by, here / "multiplyBy")
        for resource, quantity in transformation.outputs.items():
            check_key(resource, here / "outputs")
            try:
                amount(resource, quantity)
            except ValueError as error:
                raise (here / "outputs" / resource).error(str(error)) from None


def _managed(written: LabelSelector | None, place: Place) -> Selector:
    if written is None:
        return Queueing().managed_namespaces
    check_label_selector(written, place)
    selector = flatten(written) or ()
    if matches(selector, {NAMESPACE_NAME: "kube-system"}):
        raise place.error("must not match the namespace kube-system")
    return selector
