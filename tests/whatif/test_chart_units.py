"""The charts name the same unit for a resource as prices and the report's data use."""

import re

import pytest

from moorage import charts
from moorage.model.prices import priced_unit


@pytest.mark.parametrize("resource", ["memory", "storage", "hugepages-2Mi", "gpu.memory", "a.com/gpu.memory", "pods"])
def test_a_resource_is_drawn_in_gib_if_it_is_priced_by_the_gib(resource):
    [pattern] = re.findall(r'/(\^.*\$)/\.test\(resource\) \? "GiB"', charts.script())
    assert bool(re.match(pattern, resource)) == (priced_unit(resource) == 2**30)
