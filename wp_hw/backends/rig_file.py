"""A user's own rig, named as `my_rig.py:MyRig`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wp_hw.errors import UsageError

RIG_MARK = "__wp_hw_rig__"
"""A global that marks a rig's module, so that an error can be traced to the user's own line."""


def load_rig(path: Path, name: str) -> Callable[..., Any]:
    """The class or function `name` of a Python file. With no name, the file's only backend class."""
    from importlib.util import module_from_spec, spec_from_file_location

    from wp_hw.network import BlackBoxNetwork

    module_spec = spec_from_file_location(f"wp_hw_rig_{path.stem}", path)
    if not path.is_file() or module_spec is None or module_spec.loader is None:
        raise UsageError(f"there is no rig file {path}")
    module = sys.modules[module_spec.name] = module_from_spec(module_spec)
    setattr(module, RIG_MARK, True)
    # A rig imports the lab's own modules from beside it, as it would if it were run as a script.
    if str(path.resolve().parent) not in sys.path:
        sys.path.insert(0, str(path.resolve().parent))
    try:
        module_spec.loader.exec_module(module)
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise UsageError(f"SyntaxError: {error.msg}\n  in {error.filename}, line {error.lineno}: {line}") from None
    rigs = [
        key
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, BlackBoxNetwork) and value.__module__ == module.__name__
    ]
    found = getattr(module, name or (rigs[0] if len(rigs) == 1 else ""), None)
    if not callable(found):
        problem = f"{path} has no class {name}" if name else f"name the rig's class, as in {path}:MyRig"
        raise UsageError(f"{problem}. Its subclasses of wp_hw.BlackBoxNetwork: {', '.join(rigs) or 'none'}")
    return found
