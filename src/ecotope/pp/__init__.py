"""Preprocessing of spot counts."""

from ecotope.pp._correct_bleed import correct_bleed
from ecotope.pp._select_genes import select_genes

__all__ = ["correct_bleed", "select_genes"]
