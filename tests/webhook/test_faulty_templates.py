"""A CRD that keeps unknown fields lets anything through in a pod template."""

import pytest

from moorage.config import load_settings
from moorage.webhook.patches import patch_for
from moorage.webhook.review import Context, Kind, Request
from tests.live.operators import sample


@pytest.mark.parametrize("gates", [5, "text", {"name": "gate"}])
def test_an_update_can_mend_scheduling_gates_that_are_no_list(gates):
    old, new, settings = sample("RayCluster", "q"), sample("RayCluster", "q"), load_settings([], live=False)
    old["spec"]["headGroupSpec"]["template"]["spec"] |= {"schedulerName": "moorage", "schedulingGates": gates}
    request = Request("uid", Kind("RayCluster", "ray.io", "v1"), new, old, "UPDATE", "default")
    context = Context(settings, "default", {}, False, lambda queue: False, False, request.adapter_in(settings))
    assert {each["value"] for each in patch_for(request, context)} == {"moorage"}
