"""Writes the overlays' manifests from the chart, which is their one source. `make generated` runs it.

Only the kustomizations and their patches are written by hand. test_chart.py holds what they build against the chart.
"""

import re
import shutil
from collections import defaultdict

from tests.deploying.helm import CHART, K8S, MODES, objects, template

CRDS = K8S / "base/crds.yaml"
CHART_CRDS = CHART / "files/crds.yaml"

_SERVICES = sorted(f"services/{each.name}" for each in (CHART / "templates/services").iterdir())
_BASE = ("namespace.yaml", "user-roles.yaml", "network-policies.yaml", "flow-schema.yaml", "webhook.yaml", *_SERVICES)
# By file, the mode and the template that make it.
_MANIFESTS = {
    **{f"base/{name}": ("bundled-kafka", name) for name in _BASE},
    "overlays/single-pod/deployment.yaml": ("single-pod", "single-pod.yaml"),
    "overlays/bundled-kafka/kafka.yaml": ("bundled-kafka", "kafka/broker.yaml"),
    "overlays/bundled-kafka/network-policies.yaml": ("bundled-kafka", "kafka/network-policies.yaml"),
    "overlays/existing-kafka/network-policy.yaml": ("existing-kafka", "kafka/network-policies.yaml"),
}
# By file, the mode and the ConfigMap that hold it.
_SETTINGS = {
    "base/moorage.yaml": ("bundled-kafka", "moorage-config"),
    "overlays/bundled-kafka/server.properties": ("bundled-kafka", "moorage-kafka"),
    "overlays/existing-kafka/moorage.yaml": ("existing-kafka", "moorage-config"),
}
# Kustomize has no uninstall to guard against, and rolls pods by a hash in a ConfigMap's name instead of a checksum.
_FOR_HELM_ALONE = re.compile(
    r"^ *annotations: \{helm\.sh/resource-policy: keep\}\n"
    r"|^ *annotations:\n *checksum/config: .*\n(?= *spec:)"
    r"|^ *checksum/config: .*\n",
    re.MULTILINE,
)


def generated_files():
    """The text of each, by its path."""
    rendered = {mode: template({"mode": mode, "crds": {"install": False}}) for mode in MODES}
    documents = defaultdict(list)
    for mode, text in rendered.items():
        for part in text.split("---\n# Source: moorage/templates/")[1:]:
            source, _, document = part.partition("\n")
            documents[mode, source].append(_FOR_HELM_ALONE.sub("", document.strip() + "\n"))
    files = {}
    for name, (mode, source) in _MANIFESTS.items():
        heading = f"# Written by `make generated` from k8s/chart/templates/{source}. Change that, not this.\n"
        files[K8S / name] = heading + "---\n".join(documents[mode, source])
    for name, (mode, config_map) in _SETTINGS.items():
        (files[K8S / name],) = objects(rendered[mode])["ConfigMap", config_map]["data"].values()
    return files


if __name__ == "__main__":
    # A chart can read no file outside itself.
    shutil.copyfile(CRDS, CHART_CRDS)
    for path, text in generated_files().items():
        path.write_text(text)
