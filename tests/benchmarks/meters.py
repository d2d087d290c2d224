"""What processes use, read from /proc, which costs them nothing."""

import os
from pathlib import Path
from time import monotonic, sleep


def cpu_seconds(*processes):
    fields = [Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split() for process in processes]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def mebibytes(process, field="VmHWM"):
    """Peak resident memory, or another field of /proc/PID/status. 0 for a process that has just ended."""
    _, found, rest = Path(f"/proc/{process.pid}/status").read_text().partition(f"{field}:")
    return int(rest.split()[0]) / 1024 if found else 0


def wait_quiet(*processes, timeout=600):
    """Until they use under a tenth of a core between them, so that set-up is not charged to what follows."""
    deadline = monotonic() + timeout
    while monotonic() < deadline:
        before = cpu_seconds(*processes)
        sleep(0.5)
        if cpu_seconds(*processes) - before < 0.05:
            return
    raise TimeoutError(f"{', '.join(process.name for process in processes)} still busy after {timeout} s")
