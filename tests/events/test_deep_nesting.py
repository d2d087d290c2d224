"""Anybody who may edit an object can write JSON on it that is nested deeper than the decoder can follow."""

import zlib
from base64 import b64encode

import pytest

from moorage.events.accounts import read_copy
from tests.binder.support import nodes_of
from tests.pipeline.world import scenario
from tests.simulator.support import flavor, job, node, queues

NESTED = '{"unknown":' + "[" * 8000 + "]" * 8000 + "}"


@pytest.mark.parametrize("annotation", ["moorage.dev/admission", "moorage.dev/attempt"])
def test_an_annotation_that_is_nested_too_deeply_is_passed_over(annotation):
    odd = job("odd", "q", meta={"annotations": {annotation: NESTED}})

    @scenario(node("n"), flavor("f"), *queues("q", {"f": {"cpu": 2}}), odd, job("other", "q"))
    async def _(world):
        world.start()
        await world.settle()
        assert nodes_of(world, "odd") == nodes_of(world, "other") == ["n"]


def test_a_copy_of_accounts_that_is_nested_too_deeply_is_unreadable():
    with pytest.raises(ValueError, match="is unreadable"):
        read_copy(b64encode(zlib.compress(NESTED.encode())).decode())
