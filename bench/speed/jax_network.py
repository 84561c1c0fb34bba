"""The network in JAX. Its float32 arrays are on the device before the clock starts."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.speed.cases import Case, matrices


def error_by_rows(layers: tuple[int, ...], weights: Any, inputs: Any, targets: Any) -> Any:
    for matrix in matrices(layers, weights):
        inputs = jnp.tanh(inputs @ matrix[:, :-1].T + matrix[:, -1])
    return 0.5 * ((targets - inputs) ** 2).sum() / len(targets)


def error_by_columns(layers: tuple[int, ...], weights: Any, inputs: Any, targets: Any) -> Any:
    for matrix in matrices(layers, weights):
        inputs = jnp.tanh(matrix[:, :-1] @ inputs + matrix[:, -1:])
    return 0.5 * ((targets - inputs) ** 2).sum() / targets.shape[1]


def layouts(case: Case) -> list[tuple[Any, Any, Any]]:
    """(error function, inputs, targets) with a pattern a row, and with a pattern a column. Either may be faster."""
    return [(error_by_rows, case.inputs, case.targets), (error_by_columns, case.inputs.T, case.targets.T)]


def compiled(function: Callable[..., Any], arguments: tuple[Any, ...], expected: Any) -> Callable[[], Any]:
    """A call to time, after checking that it computes what we do."""
    on_device = [jnp.asarray(argument) for argument in arguments]
    fast = jax.jit(function)
    np.testing.assert_allclose(fast(*on_device), expected, rtol=1e-4)
    return lambda: fast(*on_device).block_until_ready()
