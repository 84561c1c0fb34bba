"""The project's one way to compile a function with Numba."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` at its first call, and keep the machine code on disk. Use as `@jit`.

    Each new combination of argument types compiles again, and a read-only array is a type of its own.
    """
    compiled: Any = numba.njit(**_OPTIONS | options)(function)
    if compiled is not function:  # as it would be under NUMBA_DISABLE_JIT
        try:
            compiled._cache = _DiskCache(function)
        except RuntimeError:  # neither the package's folder nor the user's cache folder is writable
            compiled._cache = _NoCache()
    return compiled


class _WithoutCompiler(CompileResultCacheImpl):
    def reduce(self, cres: Any) -> Any:
        # The environments of Numba's own routines hold nothing, yet loading one imports its module, and SciPy.
        *rest, environments = super().reduce(cres)
        return (*rest, tuple(e for e in environments if e.consts or not e.globals["__name__"].startswith("numba.")))


class _DiskCache(FunctionCache):
    """Numba's cache, which also notices edits to callees in other files, loads sooner and reports a miss."""

    _impl_class = _WithoutCompiler

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would import its whole compiler and SciPy here, which takes longer than a small run.
        rtsys.initialize(target_context)
        try:
            loaded = self._load_overload(sig, target_context)
        except (OSError, EOFError, UnpicklingError):  # cut short, as by a power failure
            loaded = None
            with suppress(OSError):
                self.flush()
        if loaded is None:
            _say_compiling("It takes some seconds, the first time only.")
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next start some time, and this run nothing
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        files = sorted(_source_files(self._py_func, {__file__}))
        return super()._index_key(sig, codegen), hashlib.sha256(b"".join(map(_read, files))).hexdigest()


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _say_compiling("Set NUMBA_CACHE_DIR to a writable folder, and it is done only once.")


def _source_files(function: Any, found: set[str]) -> set[str]:
    found.add(function.__code__.co_filename)
    for value in list(function.__globals__.values()):
        if isinstance(value, Dispatcher) and value.py_func.__code__.co_filename not in found:
            _source_files(value.py_func, found)
    return found


@cache
def _read(file: str) -> bytes:
    return Path(file).read_bytes()


@cache
def _say_compiling(advice: str) -> None:
    print(f"wp_hw: compiling for this processor. {advice}", file=sys.stderr)
