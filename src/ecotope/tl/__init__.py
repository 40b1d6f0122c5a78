"""Tools: each fits a model and stores its result in place."""

from ecotope.tl._topics import topics

__all__ = ["topics"]
