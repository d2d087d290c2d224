"""Budgets and decayed usage, for people."""

from collections.abc import Callable, Iterable
from typing import Any

from moorage.cli.output import decimal_text, table
from moorage.query.accounts import BudgetReport, UsageReport


def budget_table(budgets: Iterable[BudgetReport[Any]], spelt: Callable[[Any], str]) -> str:
    rows: list[tuple[str, ...]] = [(*_cells(each), spelt(each.renews_at), each.message) for each in budgets]
    headings = ("QUEUE", "BUDGET OF", "PERIOD", "SIZE", "SPENT", "COMMITTED", "RENEWS", "NOTE")
    shown = len(headings) - (not any(row[-1] for row in rows))
    return table(headings[:shown], (row[:shown] for row in rows))


def usage_table(usages: Iterable[UsageReport]) -> str:
    rows = ((each.of, ", ".join(f"{name} {used:g}" for name, used in each.decayed_usage.items())) for each in usages)
    return table(("USER OF THE QUEUE", "DECAYED USAGE"), ((of, used or "none") for of, used in rows))


def _cells(budget: BudgetReport[Any]) -> tuple[str, ...]:
    what = f"{budget.resource} hours{budget.flavor and f' on {budget.flavor}'}" if budget.resource else "cost"
    amounts = (decimal_text(each, 4) for each in (budget.size, budget.spent, budget.committed))
    queue = f"{'LocalQueue' if '/' in budget.queue else 'ClusterQueue'} {budget.queue}"
    return queue, what, budget.period, *amounts
