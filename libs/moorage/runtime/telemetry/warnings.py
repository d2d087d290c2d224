"""Warnings about trouble that can recur thousands of times a second."""

import logging
import time
from collections import OrderedDict

from moorage.model.notifications import Contested, Denied, GaveUp, PolicyFailed, Report
from moorage.runtime.telemetry import metrics

logger = logging.getLogger(__name__)


class Throttle:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        # The soonest comes first.
        self._quiet_until = OrderedDict[object, float]()

    def allows(self, key: object = None) -> bool:
        now = time.monotonic()
        while self._quiet_until and next(iter(self._quiet_until.values())) <= now:
            self._quiet_until.popitem(last=False)
        if key in self._quiet_until:
            return False
        self._quiet_until[key] = now + self._seconds
        return True


class Trouble:
    """A listener for reports. It counts every failure, and logs at most one warning a minute for each source."""

    def __init__(self) -> None:
        self._throttle = Throttle(60)

    def __call__(self, report: Report) -> None:
        if isinstance(report, GaveUp):
            metrics.OUT_OF_STEPS.add(report.cluster_queue)
        elif isinstance(report, Denied):
            metrics.DENIALS.add(report.request)
            if self._throttle.allows((report.request, report.object.namespace)):
                logger.warning("%s is denied (%s): %s", report.object, report.request, report.message)
        elif isinstance(report, Contested) and self._throttle.allows(Contested):
            logger.warning("%s", report.message)
        elif isinstance(report, PolicyFailed):
            key = report.point, report.policy, report.cluster_queue
            metrics.POLICY_ERRORS.add(*key)
            if self._throttle.allows(key):
                where = f" of ClusterQueue {report.cluster_queue}" if report.cluster_queue else ""
                logger.warning("policy %s failed at %s%s: %s", report.policy, report.point, where, report.message)
