"""Compares `moorage explain -o json` with kube-scheduler's answers."""

import os
import re

from tests.conformance.differential.oracle import Answer
from tests.placement.support import explain


def added_seeds():
    first, _, last = os.environ.get("MOORAGE_TEST_SEEDS", "").partition("-")
    return range(int(first), int(last or first) + 1) if first else []


def differences(recording, compared=lambda answer: answer):
    """By probe, kube-scheduler's answer and Moorage's, where they differ in the part that is `compared`."""
    pods = explain(recording.dump, config=recording.config)
    assert pods.keys() == recording.answers.keys()
    pairs = {
        name: (compared(_expected(answer)), compared(_found(pods[name]))) for name, answer in recording.answers.items()
    }
    return {name: (expected, found) for name, (expected, found) in pairs.items() if expected != found}


def describe(seed, found):
    lines = [f"seed {seed} differs; repeat it with MOORAGE_TEST_SEEDS={seed}"]
    for name, (expected, actual) in found.items():
        for part, theirs in vars(expected).items():
            ours = getattr(actual, part)
            if part == "scores":
                theirs, ours = _unlike(theirs, ours), _unlike(ours, theirs)
            if theirs != ours:
                lines += [f"{name}, {part}:", f"  kube-scheduler: {theirs}", f"  moorage:        {ours}"]
    return "\n".join(lines)


def _expected(answer):
    # What the DynamicResources plugin adds to messages, even for pods that have no resource claims.
    message = re.sub(r" no new claims to deallocate,?|(?<=\.) +not found$", "", answer.message)
    return Answer(_nonzero(answer.scores), message, answer.preemption)


def _found(pod):
    scores = {node["name"]: node["scores"] for node in pod["nodes"] if node["feasible"]}
    preemption = pod["preemption"]
    return Answer(_nonzero(scores), pod["message"], preemption and (preemption["node"], sorted(preemption["victims"])))


def _nonzero(scores):
    """A plugin that is skipped and one that gives 0 come to the same."""
    return {node: {plugin: score for plugin, score in each.items() if score} for node, each in scores.items()}


def _unlike(scores, others):
    return {
        node: dict(each.items() - others[node].items()) if node in others else "feasible"
        for node, each in sorted(scores.items())
        if each != others.get(node)
    }
