from tests.auditor.conftest import log

__all__ = ["log"]
