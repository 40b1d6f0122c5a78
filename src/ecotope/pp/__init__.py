"""Preprocessing of spot counts."""

from ecotope.pp._select_genes import select_genes

__all__ = ["select_genes"]
