"""Why a workload waits."""

from collections.abc import Iterable


def by_flavor(reasons: Iterable[tuple[str, str]]) -> str:
    return "; ".join(f"flavor {name}: {reason}" if name else reason for name, reason in reasons).replace(".; ", "; ")
