"""Work that reuses a name gets one of its own in an export."""

from unittest.mock import patch

from moorage.events import audit
from moorage.whatif.export import period
from moorage.whatif.export.timeline import Lifetime, Timeline


def test_each_reuse_of_a_name_costs_the_same():
    timeline = Timeline(0, 1)
    for index, name in enumerate([*["ci"] * 200, "ci-3"]):
        uid = f"uid-{index}"
        timeline.lives[uid] = Lifetime(audit.Name(kind="Job", namespace="a", name=name, uid=uid), uid, 0)
    naming = period.Period(timeline)

    with patch.object(period, "named", wraps=period.named) as looked_up:
        names = [naming.name(life).name for life in timeline.lives.values()]

    assert names == ["ci", "ci-2", *(f"ci-{number}" for number in range(4, 202)), "ci-3"]
    assert looked_up.call_count < 10 * len(names)
