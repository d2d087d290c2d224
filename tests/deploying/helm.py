"""Runs Helm, with none of the settings, plugins or kubeconfig of whoever runs the tests."""

import json
import os
import tempfile
from pathlib import Path

import yaml

from tests.rig.install import HELM, helm_program
from tests.rig.process import run

K8S = Path(__file__).parents[2] / "k8s"
CHART = K8S / "chart"
MODES = ("single-pod", "bundled-kafka", "existing-kafka")


def helm(*arguments, values=None, kubeconfig=os.devnull, version=HELM):
    with tempfile.TemporaryDirectory() as home:
        env = {f"HELM_{each}_HOME": home for each in ("CACHE", "CONFIG", "DATA")}
        env |= {"KUBECONFIG": str(kubeconfig), "HELM_NAMESPACE": "", "HELM_KUBECONTEXT": "", "HELM_KUBEAPISERVER": ""}
        given = [] if values is None else ["--values", "-"]
        return run([helm_program(version), *arguments, *given], input=json.dumps(values), env=env)


def template(values=None, *flags):
    return helm("template", "moorage", CHART, *flags, values=values)


def objects(text):
    """By kind and name."""
    found = list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))
    named = {(each["kind"], each["metadata"]["name"]): each for each in found}
    assert len(named) == len(found)
    return named
