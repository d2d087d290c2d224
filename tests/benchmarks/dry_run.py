"""The `moorage` command, but every write to Kubernetes succeeds at once. Bindings and Events are printed instead."""

import os
import runpy
from unittest.mock import patch

from moorage.events.writes import Announce, Bind, Written
from moorage.runtime.runner import Runner
from tests.rig.moorage import PROGRAM


class Agreeable:
    async def write(self, write):
        if isinstance(write, Bind):
            os.write(1, f"bound {write.pod.uid} {write.node}\n".encode())
        elif isinstance(write, Announce):
            os.write(1, b"announced\n")
        return Written(write, 201)


def runner(services, **options):
    return Runner(services, **options | {"kubernetes": Agreeable()})


if __name__ == "__main__":
    with patch("moorage.cli.serving.Runner", runner):
        runpy.run_path(str(PROGRAM), run_name="__main__")
