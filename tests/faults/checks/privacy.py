"""What is written on a tenant's objects names no work of another namespace, except to tell a victim its preemptor."""

import json
import re
from collections import defaultdict

from tests.faults.checks.plain import GROUP
from tests.faults.checks.violation import require

_WORD = re.compile(r"[a-z0-9-]+")
_TARGETS = "pod", "job", "regarding", "object"


class Privacy:
    def __init__(self):
        # By a name or a uid, the namespaces that know it. By a workload's id, the names and uids that stand for it.
        self._known_in = defaultdict(set)
        self._words_for = defaultdict(set)

    def created(self, item):
        metadata = item["metadata"]
        namespace, own = metadata["namespace"], {metadata["name"], metadata["uid"]}
        self._words_for[metadata["uid"]] |= own
        if group := metadata.get("labels", {}).get(GROUP):
            own.add(group)
            self._words_for[f"group/{namespace}/{group}"].add(group)
        for word in own:
            self._known_in[word].add(namespace)

    def preempted(self, namespace, preemptor):
        for word in self._words_for[preemptor] or self._words_for[(preemptor or "").partition("/")[0]]:
            self._known_in[word].add(namespace)

    def check(self, write):
        # A dry run holds the write that it tries. Nodes and ClusterQueues are no tenant's.
        write = write.get("write", write)
        namespace = next((write[key]["namespace"] for key in _TARGETS if key in write), "")
        words = _WORD.findall(json.dumps(write)) if namespace else ()
        foreign = [word for word in words if (knowing := self._known_in.get(word)) and namespace not in knowing]
        require(not foreign, "private", f"{foreign} is named in {write}")
