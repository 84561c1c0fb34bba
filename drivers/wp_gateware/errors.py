"""Why a design cannot be built."""

from collections.abc import Iterator
from contextlib import contextmanager


class GatewareError(ValueError):
    """A design that cannot be built. The message says why."""


@contextmanager
def explained_as(kind: type[Exception]) -> Iterator[None]:
    """Raise a design's faults, and the lack of the optional packages, as `kind`."""
    try:
        yield
    except GatewareError as error:
        raise kind(str(error)) from None
    except ModuleNotFoundError as error:
        raise kind(f'{error.name} is not installed. Install it with: pip install "wp_hw[fpga]"') from None
