"""Simulated tissues with known answers."""

from ecotope.datasets._cells import simulate_cells
from ecotope.datasets._spots import simulate_spots

__all__ = ["simulate_cells", "simulate_spots"]
