"""The errors that users are meant to see. Each message names a cause and, where there is one, a remedy."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wp_hw.result import Result


class WpHwError(Exception):
    """Base of every error that the command line prints without a traceback."""


class UsageError(WpHwError, ValueError):
    """An argument, option or file that cannot be used as it is."""


class DeviceError(WpHwError, RuntimeError):
    """A device that gives no usable reading. If it ended a run, `result` holds the best weights so far."""

    result: Result | None = None


class SaveError(WpHwError, OSError):
    """A run folder that cannot be written. If it ended a run, `result` holds the best weights so far."""

    result: Result | None = None
