"""Readers."""

from ecotope.io._read_cells import read_cells

__all__ = ["read_cells"]
