"""Which exceptions are a user's mistake, and how to say so without a traceback."""

from wp_hw.backends.rig_file import RIG_MARK
from wp_hw.errors import WpHwError


def explain(error: Exception) -> str | None:
    """The message for a user, or None for a fault in wp_hw, which keeps its traceback."""
    place = _place_in_rig(error)
    if isinstance(error, WpHwError):
        return f"{error}{place}"
    if place:
        return f"{type(error).__name__}: {error}{place}"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error)
    if isinstance(error, MemoryError):
        return f"out of memory. Use fewer rows or a smaller network. {error}".strip()
    return None


def _place_in_rig(error: Exception) -> str:
    """The innermost line of the user's rig that the error passed through."""
    import linecache
    import traceback

    lines = [
        (frame.f_code.co_filename, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if RIG_MARK in frame.f_globals
    ]
    if not lines:
        return ""
    file, number = lines[-1]
    return f"\n  in {file}, line {number}: {linecache.getline(file, number).strip()}"
