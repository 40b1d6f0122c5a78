"""Find the architecture of a tissue: spatial topics from cells, deconvolution and programs from spots."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ecotope import datasets, get, io, pl, pp, tl

__all__ = ["datasets", "get", "io", "pl", "pp", "tl"]
__version__ = version("ecotope")


def __getattr__(name: str) -> ModuleType:
    """Load a subpackage, and with it Numba, on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'ecotope' has no attribute {name!r}")
    return import_module(f"ecotope.{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
