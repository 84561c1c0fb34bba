import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionfinish(session):
    """CI installs every toolchain, so a skip there means that something went untested."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA test was skipped, and that fails in CI.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
