"""A real Prometheus loads the rules, and evaluates them over made-up series."""

import itertools
import re

import pytest

from tests.rig.prometheus import Prometheus
from tests.telemetry.support import MONITORING, targets

SERVICES = ("watcher", "queue-manager", "flavor-assigner", "scorer", "binder")
MINUTES = 30


def steady(value):
    return [value] * (MINUTES + 1)


def rising(slope):
    return [slope * minute for minute in range(MINUTES + 1)]


def leader(service):
    return f"moorage_deciding service={service} instance=leader"


# A value for each minute. None, or a list that ends early, is a series that is not there.
HEALTHY = {
    **{leader(name): steady(1) for name in SERVICES},
    **{f"moorage_deciding service={name} instance=standby": steady(0) for name in SERVICES},
    "moorage_ready_workloads": steady(500),
    "moorage_proposals_total result=accepted": rising(1000),
    "moorage_proposals_total result=conflict": rising(10),
    "moorage_api_writes_total write=Bind status=201": rising(100),
    "moorage_api_writes_total write=Bind status=409": rising(100),
    **{f"moorage_work_lag_seconds_bucket le={bound}": rising(100) for bound in ("0.1", "4.096", "+Inf")},
    "moorage_restarts_total cause=LeaseLost": [0] * 21 + [1] * 10,
    "moorage_policy_errors_total policy=MendedLongAgo": steady(7),
    "moorage_audit_events_total type=gap": steady(0),
    "moorage_history_failures_total service=auditor": [0] * 5 + [1] * 26,
    "moorage_accountant_restarts_total": [0] * 21 + [2] * 10,
    "moorage_bus_up": steady(1),
    "moorage_budget_size cluster_queue=a": steady(100),
    "moorage_budget_spent cluster_queue=a": rising(2),
    "moorage_budget_size cluster_queue=closed": steady(0),
    "moorage_budget_spent cluster_queue=closed": steady(5),
    "moorage_state_lag": steady(40),
    "moorage_state_offset": rising(9000),
    "moorage_audit_state_offset": rising(9000),
    "moorage_accountant_lag_events": steady(40),
}
NO_ANSWERS = {name: steady(5) for name in HEALTHY if name.startswith("moorage_proposals")}
IDLE = NO_ANSWERS | {"moorage_ready_workloads": steady(0)}
LATELY = [None] * 26 + [1] * 5
# By name: the one alert that must fire, and what differs from HEALTHY.
CASES = {
    "busy": (None, {}),
    "idle": (None, IDLE),
    "a takeover": (None, {leader("binder"): [1] * 29 + [0, 0]}),
    "no answers": ("MoorageStalled", NO_ANSWERS),
    "nothing runs": ("MoorageStalled", {name: [] for name in HEALTHY}),
    **{f"idle, with no {name}": ("MoorageStalled", IDLE | {leader(name): [1] * 20}) for name in SERVICES},
    "no broker": ("MoorageBusUnreachable", {"moorage_bus_up": steady(0)}),
    "no rights": ("MoorageWritesFailing", {"moorage_api_writes_total write=Bind status=403": rising(50)}),
    "a denied start": ("MoorageWritesDenied", {"moorage_denials_total request=start": rising(1)}),
    "a stranded pod": ("MoorageOverduePods", {"moorage_overdue_pods stranded=true": steady(1)}),
    "a pod stranded for under 30 minutes": (None, {"moorage_overdue_pods stranded=true": rising(1)}),
    "a budget runs low": ("MoorageBudgetNearlySpent", {"moorage_budget_spent cluster_queue=a": rising(4)}),
    "denied pods": (None, {"moorage_denials_total request=pods": rising(1)}),
    "slow reader": ("MoorageStateLagging", {"moorage_state_lag": steady(20000)}),
    "slow scorers": ("MoorageWorkLagging", {"moorage_work_lag_seconds_bucket le=+Inf": rising(200)}),
    "conflicts": ("MoorageConflictsHigh", {"moorage_proposals_total result=conflict": rising(60)}),
    "flapping": ("MoorageStartingOver", {"moorage_restarts_total cause=LeaseLost": rising(1)}),
    "a first policy error": ("MooragePolicyFailing", {"moorage_policy_errors_total policy=New": LATELY}),
    "more policy errors": ("MooragePolicyFailing", {"moorage_policy_errors_total policy=Old": rising(1)}),
    "a failed auditor": (
        "MoorageHistoryFailing",
        {"moorage_history_failures_total service=auditor": [0] * 29 + [1, 1]},
    ),
    "a failing worker": ("MoorageHistoryFailing", {"moorage_accountant_restarts_total": rising(10)}),
    "a gap": ("MoorageAuditGap", {"moorage_audit_events_total type=gap": LATELY}),
    "slow auditor": ("MoorageAuditLagging", {"moorage_audit_state_offset": steady(0)}),
    "slow accountant": ("MoorageAccountantLagging", {"moorage_accountant_lag_events": steady(20000)}),
}
# Cases are further apart than any rule looks back.
_starts = itertools.count(10**9, 2 * 3600)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(MONITORING / "alerts.yaml", tmp_path_factory.mktemp("prometheus")) as server:
        yield server


@pytest.fixture(scope="module")
def rules(prometheus):
    return [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]


def fires(prometheus, rule, end):
    """Whether it has held at every minute of its `for`."""
    found = prometheus.get("query_range", query=rule["query"], start=end - rule["duration"], end=end, step=60)
    return any(len(series["values"]) > rule["duration"] / 60 for series in found["result"])


@pytest.mark.parametrize(("alert", "changes"), CASES.values(), ids=CASES)
@pytest.mark.server
def test_each_trouble_fires_its_own_alert_and_no_other(prometheus, rules, alert, changes):
    start = next(_starts)
    series = []
    for name, values in (HEALTHY | changes).items():
        samples = {start + 60 * minute: value for minute, value in enumerate(values) if value is not None}
        series.append((dict(re.findall(r"(\w+)=(\S+)", f"__name__={name}")), samples))
    prometheus.write(series)

    assert [rule["name"] for rule in rules if fires(prometheus, rule, start + 60 * MINUTES)] == (
        [alert] if alert else []
    )


@pytest.mark.server
def test_every_alert_has_a_case(rules):
    assert {rule["name"] for rule in rules} == {alert for alert, _ in CASES.values() if alert}


@pytest.mark.server
def test_the_dashboards_queries_are_valid(prometheus):
    for target in targets():
        assert prometheus.get("query", query=target["expr"].replace("$__rate_interval", "1m"))["resultType"] == "vector"
