import pytest

from tests.console.support import Recorded, campus


@pytest.fixture(scope="session")
def recorded():
    """The campus on its second day. It is made first, since no simulation can run beside Playwright's event loop."""
    return Recorded(*campus(30), seconds=28 * 3600)
