"""Everything that can be configured, with every default filled in."""

from msgspec import field

from moorage.config.console import ConsoleSettings
from moorage.config.webhook import WebhookSettings
from moorage.model.adapters import Adapter, built_in_adapters
from moorage.model.kafka import KafkaSettings
from moorage.model.meta import Struct
from moorage.model.policies import Registry
from moorage.model.queueing import Queueing
from moorage.placement.profile import Profile


class Election(Struct, frozen=True):
    """In seconds."""

    # How long a Lease must stay unrenewed before another process takes it.
    lease_duration: float = 15.0
    # How long a leader goes on without a renewal. Shorter, so that it stops before it is replaced.
    renew_deadline: float = 10.0
    retry_period: float = 2.0


class Settings(Struct, frozen=True):
    profiles: tuple[Profile, ...] = (Profile(),)
    # Offline, a pod whose schedulerName is no profile's gets the first profile.
    claim_every_pod: bool = False
    # Whether the API server is a real one, which may run admission plugins that Moorage cannot see.
    live: bool = True
    # Whether kueue.x-k8s.io/ labels count as Moorage's do.
    kueue_labels: bool = False
    queueing: Queueing = Queueing()
    # The kinds of operators' objects that are workloads.
    adapters: tuple[Adapter, ...] = field(default_factory=built_in_adapters)
    policies: Registry = Registry()
    # Whether Events are written and decisions counted. In a simulation nobody could read either.
    observed: bool = True

    # In seconds, after a binding that failed. It doubles with each failure.
    initial_backoff: float = 1.0
    max_backoff: float = 10.0
    # How many workloads may be between the queue manager and their binding.
    window: int = 1024
    # Seconds after which the queue manager repeats unanswered work.
    answer_deadline: float = 5.0

    # The file to use when --kubeconfig names none.
    kubeconfig: str = ""
    # Writes a second to the API server, and how many may come at once. 0 leaves it to the server to throttle.
    qps: float = 0.0
    burst: int = 0
    election: Election = Election()
    topic_prefix: str = "moorage."
    kafka: KafkaSettings = KafkaSettings()
    # Given, the webhook starts with the other services.
    webhook: WebhookSettings | None = None
    # The same holds for the console.
    console: ConsoleSettings | None = None
