"""Results as tidy tables."""

from ecotope.get._community_composition import community_composition
from ecotope.get._deconvolution import credible_intervals, deconvolution, expression, goodness_of_fit, presence
from ecotope.get._marker_genes import marker_genes
from ecotope.get._obs import to_obs
from ecotope.get._program_genes import program_genes
from ecotope.get._rename import rename_topics, rename_types
from ecotope.get._topic_content import topic_content
from ecotope.get._topic_shares import topic_shares
from ecotope.get._type_reads import type_reads

__all__ = [
    "community_composition",
    "credible_intervals",
    "deconvolution",
    "expression",
    "goodness_of_fit",
    "marker_genes",
    "presence",
    "program_genes",
    "rename_topics",
    "rename_types",
    "to_obs",
    "topic_content",
    "topic_shares",
    "type_reads",
]
