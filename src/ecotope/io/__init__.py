"""Readers."""

from ecotope.io._read_cells import read_cells
from ecotope.io._read_guidance import read_markers, read_profiles
from ecotope.io._read_visium import read_visium
from ecotope.io._write_geojson import write_geojson

__all__ = ["read_cells", "read_markers", "read_profiles", "read_visium", "write_geojson"]
