"""Reads the API server's denials, and follows the objects that could have caused one."""

import re
from collections.abc import Collection

from moorage.events.decisions import MAX_DENIAL
from moorage.events.shape import hash_of
from moorage.model.admission_control import POLICIES, WEBHOOKS
from moorage.state.fold import State
from moorage.state.table import Grouping, Index

# A kind, and a namespace or "". It stands for all the objects of that kind there.
Source = tuple[str, str]

_DENIAL = re.compile(r" is forbidden: | is invalid: | denied the request|failed calling webhook")
# The pod's name is left out, since it differs at every try.
_PREAMBLE = re.compile(r'(\(combined from similar events\): )?(Error creating: )?((pods|Pod) "[^"]*" is \w+: )?')
_CLUSTER_WIDE = frozenset(kind.__name__ for kind in (*POLICIES, *WEBHOOKS))
# By the wording of each admission plugin, the kinds that it reads. A policy's own text may say anything, so those come
# first. Policies, webhooks and Pod Security all go by the namespace's labels.
_KINDS = {
    r"ValidatingAdmissionPolicy '": (*(kind.__name__ for kind in POLICIES), "Namespace"),
    r'webhook "': (*(kind.__name__ for kind in WEBHOOKS), "Namespace"),
    r"violates PodSecurity": ("Namespace",),
    r"service ?account": ("ServiceAccount",),
    r"exceeded quota: |status unknown for quota: ": ("ResourceQuota",),
    r"failed quota: |insufficient quota to match": ("ResourceQuota", "LimitRange"),
    r" per (Container|Pod) is ": ("LimitRange",),
}
_ANY_KIND = tuple(sorted({kind for kinds in _KINDS.values() for kind in kinds} - {"ResourceQuota"}))


def pod_denial(event_message: str) -> str:
    """What to tell a workload of a FailedCreate Event. "" if it is no denial, as when the server timed out."""
    if not _DENIAL.search(event_message):
        return ""
    return f"the API server denies its pods: {_PREAMBLE.sub('', event_message, count=1)}"[:MAX_DENIAL]


def sources_of(message: str, namespace: str) -> list[Source]:
    """Where a change could end this denial."""
    kinds = next((kinds for wording, kinds in _KINDS.items() if re.search(wording, message)), _ANY_KIND)
    return [(kind, "" if kind in _CLUSTER_WIDE else namespace) for kind in kinds]


class Causes:
    def __init__(self, state: State) -> None:
        self._state = state
        self._rule_ids, self._namespaces = state.admission_rules.follow(), state.namespaces.follow()
        self._quotas = state.resource_quotas.follow()
        self._rules = Grouping(state.admission_rules, lambda rule: "/".join(_source_of(rule.id)))
        # The ids of the workloads that wait, by source. Then the sources of each.
        self._watchers = Index[Source, None]()
        self._watched: dict[str, Collection[Source]] = {}
        self._versions: dict[Source, str] = {}

    def watch(self, id: str, sources: Collection[Source]) -> None:
        self.unwatch(id)
        self._watched[id] = sources
        for source in sources:
            self._watchers.add(source, id, None)

    def unwatch(self, id: str) -> None:
        for source in self._watched.pop(id, ()):
            self._watchers.discard(source, id)

    def take_affected(self) -> dict[str, None]:
        """The workloads with a source that has changed since the last call. Call it before `version`."""
        self._rules.sync()
        self._versions.clear()
        rules, namespaces, quotas = self._rule_ids.take(), self._namespaces.take(), self._quotas.take()
        if not self._watchers:
            return {}
        changed = [*map(_source_of, rules), *(("Namespace", name) for name in namespaces)]
        changed += (("ResourceQuota", id.partition("/")[0]) for id in quotas)
        return {id: None for source in dict.fromkeys(changed) for id in self._watchers.members(source)}

    def version(self, source: Source) -> str:
        if source not in self._versions:
            state, (kind, namespace) = self._state, source
            objects: object = {rule.id: rule.version for rule in self._rules.members("/".join(source))}
            if kind == "Namespace":
                objects = state.namespaces.get(namespace)
            elif kind == "ResourceQuota":
                objects = state.namespace_quotas.members(namespace)
            self._versions[source] = hash_of(objects)
        return self._versions[source]


def follows_usage(sources: Collection[Source]) -> bool:
    """Whether they change whenever a pod comes or goes."""
    return any(kind == "ResourceQuota" for kind, _ in sources)


def _source_of(rule_id: str) -> Source:
    kind, _, rest = rule_id.partition("/")
    return kind, rest.rpartition("/")[0]
