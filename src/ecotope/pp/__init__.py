"""Preprocessing of spot counts."""

__all__ = []
