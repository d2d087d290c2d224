"""Fills a control plane once, and gives every run a new one on a copy of its data."""

import shutil
from contextlib import ExitStack, contextmanager

from tests.benchmarks.meters import wait_quiet
from tests.rig import reaper
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import PROGRAM, bytecode_cache
from tests.rig.process import run


def create(plane, objects):
    for each in (objects := list(objects)):
        each["metadata"].pop("uid", None)
    plane.api.create_all(objects)


@contextmanager
def filled(*groups):
    """Creates Moorage's CRDs and then each group of objects. Gives a context manager of (plane, ExitStack).

    A group may instead be a function, which is given the plane.
    """
    saved = reaper.scratch_directory() / "etcd"
    with ControlPlane() as plane:
        plane.kubectl("apply", "--server-side", "-f", "-", input=run([PROGRAM, "crds"], env=bytecode_cache()))
        for group in groups:
            group(plane) if callable(group) else create(plane, group)
        plane.stop_api_server()
        plane.etcd.stop()
        shutil.copytree(_data(plane), saved)

    @contextmanager
    def restored():
        plane = ControlPlane()
        shutil.copytree(saved, _data(plane))
        with plane, ExitStack() as stack:
            # A custom kind's cache is filled on first use.
            for kind in ("ResourceFlavor", "ClusterQueue", "LocalQueue"):
                plane.api.list(kind, limit=1)
            wait_quiet(plane.api_server, plane.etcd)
            yield plane, stack

    try:
        yield restored
    finally:
        shutil.rmtree(saved)


def _data(plane):
    return plane.kubeconfig.with_name("etcd")
