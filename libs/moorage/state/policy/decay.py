"""Decayed usage: the mean of what has been held, in which each moment counts half as much after each half-life.

Kueue samples usage at intervals. This is the same mean worked out exactly, so it needs no sample while nothing changes.
"""

from collections.abc import Mapping
from math import inf

from moorage.events.accounts import Consumed, consumer
from moorage.model.quantity import amount, parse_quantity
from moorage.state.facts import Facts


def kept_after(seconds: float, half_life: float) -> float:
    """How much of the mean is left after so long."""
    return float(0.5 ** (seconds / half_life)) if half_life else 0.0


def used_at(consumed: Consumed, at: int, half_life: float) -> dict[str, float]:
    kept = kept_after(max(at - consumed.at, 0) / 1000, half_life)
    used, held = consumed.used, consumed.held
    means = ((name, used.get(name, 0) * kept + held.get(name, 0) * (1 - kept)) for name in sorted({*used, *held}))
    return {name: mean for name, mean in means if mean}


def label_group(label: str, labels: Mapping[str, str]) -> str:
    """LABEL=VALUE. Work that lacks the label counts together, under the empty value."""
    return f"{label}={labels.get(label, '')}"


def decayed_usage(facts: Facts, cluster_queue: str, group: str) -> dict[str, float]:
    """Of a LocalQueue or of LABEL=VALUE, as of the queue's last sample or of a later change."""
    sample, consumed = facts.samples.get(cluster_queue), facts.consumed.get(consumer(cluster_queue, group))
    return used_at(consumed, sample.at, sample.half_life) if sample and consumed else {}


def weighted_usage(facts: Facts, cluster_queue: str, usage: dict[str, float]) -> float:
    """The sum by `resourceWeights`, in cores, bytes and units, as in Kueue."""
    weights = sample.weights if (sample := facts.samples.get(cluster_queue)) else {}
    return sum(weights.get(name, 1.0) * used / amount(name, 1) for name, used in usage.items())


def fair_share(facts: Facts, cluster_queue: str, local_queue: str) -> float:
    """What admission fair sharing compares. Lower goes first, and a LocalQueue with a weight of 0 goes last."""
    local = facts.local_queues.get(local_queue)
    weight = float(parse_quantity(local.spec.fair_sharing.weight)) if local else 1.0
    usage = weighted_usage(facts, cluster_queue, decayed_usage(facts, cluster_queue, local_queue))
    return usage / weight if weight else inf
