"""Builds from source for the emulated boards, kept in the user's cache folder."""

import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import platformdirs

from wp_hw.errors import UsageError


def require_tools(*programs: str, install: str) -> None:
    """Raise, with the line to type, unless every program is on the PATH."""
    if missing := [program for program in programs if shutil.which(program) is None]:
        raise UsageError(f"cannot find {', '.join(missing)}. Install it with: {install}")


def run_tool(command: Sequence[str | Path], folder: Path) -> str:
    """What a compiler prints when run in `folder`. If it fails, the error quotes it."""
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise UsageError(f"{Path(command[0]).name} failed:\n{done.stdout[-3000:]}")
    return done.stdout


def cached_build(name: str, ingredients: Iterable[Path | str], build: Callable[[Path], object]) -> Path:
    """The folder that `build` filled, from an earlier call if the files' contents and the strings were the same.

    A build appears whole or not at all, so processes may race for it, and one that is killed spoils nothing.
    """
    digest = hashlib.sha256(f"{platform.system()} {platform.machine()}".encode())
    for ingredient in ingredients:
        content = ingredient.read_bytes() if isinstance(ingredient, Path) else ingredient.encode()
        digest.update(hashlib.sha256(content).digest())
    cache = Path(os.environ.get("WP_HW_CACHE") or platformdirs.user_cache_dir("wp_hw")).absolute()
    finished = cache / f"{name}-{digest.hexdigest()[:16]}"
    if not finished.is_dir():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(prefix="building-", dir=cache)
        except OSError as error:
            raise UsageError(f"cannot build in {cache}: {error.strerror}. Set WP_HW_CACHE to another folder.") from None
        with scratch:
            folder = Path(scratch.name, name)
            folder.mkdir()
            build(folder)
            try:
                folder.rename(finished)
            except OSError:
                if not finished.is_dir():  # else another process was first
                    raise
    return finished
