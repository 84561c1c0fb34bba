"""Update rules. Each reaches the device only through a `Meter`."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from wp_hw.errors import UsageError

if TYPE_CHECKING:
    from wp_hw.trainers.base import Trainer

METHODS = {
    "auto": "auto:Auto",
    "ng-kalman": "kalman.trainer:Kalman",
    "ng-discrete": "ng.local:Discrete",
    "ng-continuous": "ng.local:Continuous",
    "ng-mixed": "ng.local:Mixed",
    "ng-improved": "ng.local:Improved",
    "ng-global": "ng.global_search:Global",
    "ng-annealed": "ng.global_search:Annealed",
    "smlp": "smlp:Smlp",
    "koosh": "koosh:Koosh",
    "spsa": "spsa:Spsa",
    "cma": "cma:Cma",
}


def trainer_class(method: str) -> type[Trainer]:
    if method not in METHODS:
        raise UsageError(f"there is no method {method!r}. The methods: {', '.join(METHODS)}")
    return resolve_name(f"{__name__}.{METHODS[method]}")
