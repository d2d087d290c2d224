"""A KubeSchedulerConfiguration, with kube-scheduler 1.34's defaults and checks."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from moorage.config.fields import Percentage, Place, decode, refuse_repeats, seconds
from moorage.config.node_policies import apply_policies, extension_points
from moorage.config.plugin_args import apply_arguments
from moorage.config.plugins import apply_plugins
from moorage.config.settings import Election, Settings
from moorage.model.affinity import Positive
from moorage.model.controllers import Count
from moorage.model.meta import Struct
from moorage.model.names import SCHEDULER
from moorage.model.plugins import PluginConfig, Plugins
from moorage.model.policies import Registry
from moorage.placement.profile import Profile

_DEFAULT_SCHEDULER = "default-scheduler"
_DEFAULT_QPS, _DEFAULT_BURST = 50.0, 100
# A leader waits up to this many retry periods between two renewals.
_RETRY_JITTER = 1.2

_Backoff = Annotated[int, Meta(ge=1, le=2**63 - 1)]


class _Profile(Struct, frozen=True):
    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()


class _LeaderElection(Struct, frozen=True):
    leader_elect: bool = True
    # Zero stands for the default, here and in the client's limits.
    lease_duration: str = "0"
    renew_deadline: str = "0"
    retry_period: str = "0"
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class _ClientConnection(Struct, frozen=True):
    kubeconfig: str = ""
    qps: Annotated[float, Meta(ge=-3.4e38, le=3.4e38)] = 0.0
    burst: Count = 0
    accept_content_types: str = ""
    content_type: str = ""


class _Configuration(Struct, frozen=True):
    api_version: str
    kind: str
    profiles: tuple[_Profile, ...] = ()
    percentage_of_nodes_to_score: Percentage = 0
    pod_initial_backoff_seconds: _Backoff = 1
    pod_max_backoff_seconds: _Backoff = 10
    leader_election: _LeaderElection = _LeaderElection()
    client_connection: _ClientConnection = _ClientConnection()
    extenders: tuple[Any, ...] = ()
    # These mean nothing to Moorage.
    parallelism: Positive = 16
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False


def scheduler_settings(
    content: dict[str, Any], place: Place, registry: Registry, *, live: bool, replace_default: bool
) -> Settings:
    written = decode(content, _Configuration, place)
    if written.extenders:
        raise place.error("Moorage does not support extenders")
    if written.pod_max_backoff_seconds < written.pod_initial_backoff_seconds:
        raise (place / "podMaxBackoffSeconds").error(
            f"{written.pod_max_backoff_seconds} is less than podInitialBackoffSeconds"
        )
    profiles = _profiles(written, registry, place / "profiles", live=live)
    for index, profile in enumerate(profiles):
        if live and profile.name == _DEFAULT_SCHEDULER and not replace_default:
            raise (place / "profiles" / index / "schedulerName").error(
                f"{_DEFAULT_SCHEDULER} would compete with kube-scheduler for every pod; "
                "rename the profile, or stop kube-scheduler and pass --replace-default-scheduler"
            )
    if live and not written.leader_election.leader_elect:
        (place / "leaderElection" / "leaderElect").warn("false has no effect, since Moorage always takes its Leases")
    client = written.client_connection
    limited = client.qps >= 0
    return Settings(
        profiles=profiles,
        policies=registry,
        initial_backoff=float(written.pod_initial_backoff_seconds),
        max_backoff=float(written.pod_max_backoff_seconds),
        kubeconfig=client.kubeconfig,
        qps=(client.qps or _DEFAULT_QPS) if limited else 0.0,
        burst=(client.burst or _DEFAULT_BURST) if limited else 0,
        election=_election(written.leader_election, place / "leaderElection"),
    )


def _profiles(configuration: _Configuration, registry: Registry, place: Place, *, live: bool) -> tuple[Profile, ...]:
    entries = configuration.profiles or (_Profile(),)
    if len(entries) == 1 and entries[0].scheduler_name is None:
        entries = (replace(entries[0], scheduler_name=SCHEDULER if live else _DEFAULT_SCHEDULER),)
    profiles, points = [], extension_points(registry)
    for index, entry in enumerate(entries):
        here = place / index
        if not entry.scheduler_name:
            raise (here / "schedulerName").error("a name is required")
        if entry.plugins.queue_sort != entries[0].plugins.queue_sort:
            raise (here / "plugins" / "queueSort").error("must be the same in every profile")
        percentage = entry.percentage_of_nodes_to_score
        profile = Profile(
            name=entry.scheduler_name,
            percentage_of_nodes_to_score=(
                configuration.percentage_of_nodes_to_score if percentage is None else percentage
            ),
        )
        profile = apply_plugins(profile, entry.plugins, points, here / "plugins", live=live)
        profile = apply_arguments(profile, entry.plugin_config, points, here / "pluginConfig")
        profiles.append(apply_policies(profile, entry.plugin_config, registry, here / "pluginConfig"))
    refuse_repeats((profile.name for profile in profiles), place)
    return tuple(profiles)


def _election(written: _LeaderElection, place: Place) -> Election:
    default = Election()
    election = Election(
        lease_duration=seconds(written.lease_duration, place / "leaseDuration") or default.lease_duration,
        renew_deadline=seconds(written.renew_deadline, place / "renewDeadline") or default.renew_deadline,
        retry_period=seconds(written.retry_period, place / "retryPeriod") or default.retry_period,
    )
    if not written.leader_elect:
        # kube-scheduler neither checks nor uses the rest then, so it may hold anything.
        return default
    if written.resource_lock not in ("", "leases"):
        raise (place / "resourceLock").error("must be leases")
    if election.lease_duration <= election.renew_deadline:
        raise (place / "leaseDuration").error(f"must be longer than renewDeadline, {election.renew_deadline:g}s")
    if election.renew_deadline <= _RETRY_JITTER * election.retry_period:
        raise (place / "renewDeadline").error(
            f"must be longer than {_RETRY_JITTER} times retryPeriod, {election.retry_period:g}s"
        )
    return election
