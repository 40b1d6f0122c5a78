"""Tools: each fits a model and stores its result in place."""

from ecotope.tl._communities import communities
from ecotope.tl._deconvolve import deconvolve
from ecotope.tl._marker_genes import marker_genes
from ecotope.tl._name_types import name_types
from ecotope.tl._spatial_programs import spatial_programs
from ecotope.tl._topics import topics

__all__ = ["communities", "deconvolve", "marker_genes", "name_types", "spatial_programs", "topics"]
