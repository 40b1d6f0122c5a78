"""Simulated tissues with known answers."""

from ecotope.datasets._cells import simulate_cells

__all__ = ["simulate_cells"]
