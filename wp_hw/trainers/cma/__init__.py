"""CMA-ES with restarts and a quadratic model, for parameters that are no network."""

from wp_hw.trainers.cma.search import UNDEFINED
from wp_hw.trainers.cma.trainer import Cma

__all__ = ["UNDEFINED", "Cma"]
